#include "uploader/pull/download.hpp"

#include <algorithm>
#include <set>

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"

namespace waypost::uploader {
namespace {

/// Returns what Waypost attached to a checkpoint's file, or null. Comet gives metadata back as
/// text.
Json said_of(const Json& asset) {
  const Json& metadata = field_of(asset, "metadata");
  return field_of(metadata.is_string() ? json_or(metadata.get<std::string>(), {}) : metadata,
                  "waypost");
}

struct Candidate {
  RemoteCheckpoint checkpoint;
  /// How many files the checkpoint should have. It is 0 for a model that Waypost did not send.
  std::int64_t file_count = 0;
  bool has_step = false;
  /// When its newest file was uploaded.
  std::int64_t created_ms = 0;
  /// The model's folder on Comet, such as `models/best`.
  std::string folder;
};

std::vector<Candidate> candidates_among(const Listing& assets) {
  std::map<std::string, Candidate> by_id;
  for (const auto& [id, asset] : assets) {
    const std::optional<std::int64_t> step = integer_field(asset, "step");
    if (text_field(asset, "type") != "model-element" || field_of(asset, "remote") == true) continue;
    const Json said = said_of(asset);
    Candidate& candidate =
        by_id[concat(text_field(said, "checkpoint"), " ", text_field(asset, "dir"), " ",
                     step ? std::to_string(*step) : "")];
    RemoteCheckpoint& checkpoint = candidate.checkpoint;
    RemoteFile file = remote_file(asset);
    // Comet's SDK gives a model the last step that was set, so one without is from before any step.
    checkpoint.step = step.value_or(0);
    candidate.has_step = step.has_value();
    candidate.created_ms = std::max(candidate.created_ms, file.created_ms);
    candidate.folder = text_field(asset, "dir");
    if (said.is_object()) {
      candidate.file_count = integer_field(said, "files").value_or(-1);
      checkpoint.saved_ms = time_field(said, "saved", 0);
      checkpoint.score = number_field(said, "score");
      if (const Json& direction = field_of(said, "higher_is_better"); direction.is_boolean())
        checkpoint.higher_is_better = direction.get<bool>();
      file.path = text_field(said, "path");
      file.hash = text_field(said, "hash");
      file.rank = static_cast<int>(
          std::clamp<std::int64_t>(integer_field(said, "rank").value_or(0), 0, store::rank_max));
    }
    // One of Waypost's files is there twice if its first upload broke off, and the larger is the
    // whole one. Any other is there twice if it was logged again, and the newer counts.
    const auto duplicate = std::ranges::find_if(checkpoint.files, [&](const RemoteFile& other) {
      return other.path == file.path && other.rank == file.rank;
    });
    if (duplicate == checkpoint.files.end()) {
      checkpoint.files.push_back(std::move(file));
    } else if (said.is_object() ? duplicate->bytes < file.bytes
                                : std::pair(duplicate->created_ms, duplicate->bytes) <
                                      std::pair(file.created_ms, file.bytes)) {
      *duplicate = std::move(file);
    }
  }
  std::vector<Candidate> candidates;
  candidates.reserve(by_id.size());
  for (auto& [id, candidate] : by_id) candidates.push_back(std::move(candidate));
  return candidates;
}

void remark_on_models(const Candidate& chosen, const std::vector<Candidate>& candidates,
                      std::vector<std::string>& remarks) {
  const auto name_of = [](const Candidate& one) {
    return store::in_quotes(one.folder.substr(one.folder.find('/') + 1));
  };
  if (!chosen.has_step) {
    remarks.push_back(
        concat("the model ", name_of(chosen), " has no step, so it counts as that of step 0"));
  }
  std::set<std::string> others;
  for (const Candidate& one : candidates) {
    if (one.folder != chosen.folder && others.insert(one.folder).second)
      remarks.push_back(
          concat("only one model is fetched, which leaves ", name_of(one), " on Comet"));
  }
}

}  // namespace

RemoteFile remote_file(const Json& asset) {
  return {.id = text_field(asset, "assetId"),
          .path = text_field(asset, "fileName"),
          .bytes = static_cast<std::uint64_t>(
              std::max<std::int64_t>(0, integer_field(asset, "fileSize").value_or(0))),
          .created_ms = time_field(asset, "createdAt", 0)};
}

std::optional<RemoteCheckpoint> last_checkpoint(const Listing& assets,
                                                std::vector<std::string>& remarks) {
  std::vector<Candidate> candidates = candidates_among(assets);
  std::ranges::sort(candidates, std::greater(), [](const Candidate& one) {
    return std::tuple(one.file_count != 0, one.checkpoint.saved_ms, one.has_step,
                      one.checkpoint.step, one.created_ms);
  });
  for (const Candidate& one : candidates) {
    if (one.file_count == 0 || one.file_count == std::ssize(one.checkpoint.files)) {
      remark_on_models(one, candidates, remarks);
      return one.checkpoint;
    }
    remarks.push_back(concat("skipping the checkpoint at step ", one.checkpoint.step,
                             ": Comet has ", one.checkpoint.files.size(), " of its ",
                             one.file_count, " files"));
  }
  return std::nullopt;
}

Task<> download(Client& client, const CometRequests& requests, RemoteFile file, Path target) {
  constexpr int redirects_max = 5;
  const CometServer& server = requests.server();
  const std::string name = store::in_quotes(file.path);
  Client storage = server.storage_client(client);
  HttpRequest request = requests.read_asset(file.id);
  request.url += "&allow301=true";
  request.download = target;
  request.download_bytes_max = file.bytes;
  store::make_folders(target.parent_path());
  store::File::create(target);
  for (int redirects = 0;; ++redirects) {
    Client& host = request.is_third_party ? storage : client;
    const RequestResult result = co_await host.send_idempotent(request);
    if (result.is_accepted()) break;
    if (redirects == redirects_max || !server.may_visit(result.location)) {
      throw Error(ErrorKind::io,
                  concat("Comet did not give the file ", name, " (", result.reason, ")"));
    }
    request.url = result.location;
    request.is_third_party = request.is_third_party || !server.is_own(request.url);
    if (request.is_third_party) request.headers.clear();
  }
  const store::FileDigest digest = store::digest_file(target);
  if (digest.bytes != file.bytes || (!file.hash.empty() && digest.hash != file.hash)) {
    throw Error(ErrorKind::damaged,
                concat("the file ", name,
                       " came from Comet damaged; try again, or send "
                       "it anew with `waypost upload --verify` where it was saved"));
  }
}

}  // namespace waypost::uploader
