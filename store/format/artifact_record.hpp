// The body of an `artifact` event: what one experiment did with one version of an artifact. A
// version is identified by its name and the digest of its content, so stores that never met agree
// on it. store/index/artifact_catalog.hpp adds the records of a store up.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "store/format/event_kind.hpp"
#include "store/format/manifest.hpp"

namespace waypost::store {

/// The alias that every new version of an artifact takes.
inline constexpr const char* latest_alias = "latest";
inline constexpr const char* model_artifact_type = "model";

struct ArtifactRecord {
  enum class Action : std::uint8_t { made, used, aliased };

  static constexpr EventKind kind = EventKind::artifact;
  [[nodiscard]] Json encode() const;
  static ArtifactRecord decode(const Json& body);

  /// Returns `NAME:DIGEST`, with as much of the digest as a person needs.
  [[nodiscard]] std::string label() const;

  Action action = Action::made;
  /// Random, and so unique to this record.
  std::string id{};
  std::string name{};
  std::string digest{};
  std::string type{};
  std::int64_t time_ms = 0;
  /// The aliases that now mean this version.
  std::set<std::string> aliases{};
  /// The ids of the records that had set those aliases last, as far as this one's writer saw. Two
  /// records of which neither replaces the other were made apart.
  std::set<std::string> replaces{};

  // The rest is set only where the version was made.
  /// A map, or null.
  Json metadata{};
  /// The version's folder in the experiment's `artifacts/`, and the hash of the manifest there.
  std::string folder{};
  std::string manifest_hash{};
  std::uint64_t bytes = 0;
  std::uint64_t files = 0;
  /// The name of its only file, if a file was logged and not a folder.
  std::string single_file{};
  /// For a reference, where the files are. The folder then has only the manifest.
  std::string uri{};
  /// For a reference, a hash of the files' attributes. While that holds, they need not be read.
  std::string stamp{};
};

/// Returns the hash of the entries' paths and contents, which must be sorted by path.
std::string artifact_digest(const std::vector<ManifestEntry>& entries);

/// These throw `invalid`. They allow only what Comet, MLflow, a shell and a reference all can take.
void check_artifact_name(std::string_view name);
void check_alias(std::string_view alias);

}  // namespace waypost::store
