#include "store/format/artifact_record.hpp"

#include <algorithm>
#include <array>

#include <waypost/error.hpp>

#include "store/base/regex.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

constexpr std::array<std::string_view, 3> artifact_actions{"made", "used", "aliased"};
constinit const Regex artifact_name_shape = R"(\A[A-Za-z0-9][A-Za-z0-9._-]{0,99}\z)";
constinit const Regex alias_shape = R"(\A[A-Za-z0-9][A-Za-z0-9_-]{0,63}\z)";
/// MLflow keeps the first two forms for itself, and the last would read as a digest.
constinit const Regex reserved_alias = R"(\A(?i:latest|v\d+|[0-9a-f]{8,})\z)";

}  // namespace

Json ArtifactRecord::encode() const {
  Json body{{"action", artifact_actions.at(static_cast<std::size_t>(action))},
            {"id", id},
            {"name", name},
            {"hash", digest},
            {"type", type},
            {"time", time_ms},
            {"aliases", aliases},
            {"replaces", replaces}};
  if (action != Action::made) return body;
  body.update({{"metadata", metadata},
               {"folder", folder},
               {"manifest", manifest_hash},
               {"bytes", bytes},
               {"files", files},
               {"file", single_file},
               {"uri", uri},
               {"stamp", stamp}});
  return body;
}

ArtifactRecord ArtifactRecord::decode(const Json& body) {
  const auto* const found =
      std::ranges::find(artifact_actions, body.at("action").get<std::string>());
  if (found == artifact_actions.end())
    throw Error(ErrorKind::damaged, "a record of an artifact has an unknown action");
  return {.action = static_cast<Action>(found - artifact_actions.begin()),
          .id = body.at("id"),
          .name = body.at("name"),
          .digest = body.at("hash"),
          .type = body.at("type"),
          .time_ms = body.at("time"),
          .aliases = body.at("aliases"),
          .replaces = body.at("replaces"),
          .metadata = body.value("metadata", Json()),
          .folder = body.value("folder", ""),
          .manifest_hash = body.value("manifest", ""),
          .bytes = body.value("bytes", std::uint64_t{0}),
          .files = body.value("files", std::uint64_t{0}),
          .single_file = body.value("file", ""),
          .uri = body.value("uri", ""),
          .stamp = body.value("stamp", "")};
}

std::string ArtifactRecord::label() const { return concat(name, ":", digest.substr(0, 12)); }

std::string artifact_digest(const std::vector<ManifestEntry>& entries) {
  Hasher hasher;
  for (const auto& [path, digest] : entries) {
    hasher.add(concat(digest.hash, " ", digest.bytes, " ", path));
    hasher.add(std::string_view("\0", 1));
  }
  return hasher.digest().hash;
}

void check_artifact_name(std::string_view name) {
  if (artifact_name_shape.find(name)) return;
  throw Error(ErrorKind::invalid,
              concat(in_quotes(name), " cannot name an artifact; use up to 100 ",
                     "letters, digits, dots, dashes and underscores"));
}

void check_alias(std::string_view alias) {
  if (alias == latest_alias || (alias_shape.find(alias) && !reserved_alias.find(alias))) return;
  throw Error(ErrorKind::invalid,
              concat(in_quotes(alias), " cannot be an alias; use up to 64 letters, digits, dashes ",
                     "and underscores, and neither a form like 'v2' nor a digest"));
}

}  // namespace waypost::store
