// The stages of a pull that download: the last checkpoint, and small plain files.

#include <algorithm>
#include <set>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/format/manifest.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/plan/outgoing_files.hpp"
#include "uploader/pull/download.hpp"
#include "uploader/pull/pull_stages.hpp"

namespace waypost::uploader {
namespace {

bool has_as_new(const store::Experiment& existing, const RemoteCheckpoint& remote) {
  return std::ranges::any_of(
      store::list_checkpoints(existing), [&](const store::StoredCheckpoint& ours) {
        return ours.is_usable() &&
               (remote.saved_ms == 0 ? ours.step >= remote.step
                                     : ours.shards.front().time_ms >= remote.saved_ms);
      });
}

bool is_worth_fetching(const Json& asset) {
  const std::string type = text_field(asset, "type");
  const RemoteFile file = remote_file(asset);
  return (type.empty() || type == "asset" || type == "unknown") &&
         field_of(asset, "remote") != true && file.bytes <= 16 * store::mebibyte &&
         store::is_name(file.path);
}

}  // namespace

Task<> pull_checkpoint(const PullContext& pull, const Listing& assets) {
  PullStaging& staging = pull.staging;
  const std::optional<RemoteCheckpoint> remote = last_checkpoint(assets, pull.result.remarks);
  if (!remote)
    pull.result.remarks.emplace_back("Comet has no whole checkpoint of it to resume from");
  if (!remote || (staging.existing() != nullptr && has_as_new(*staging.existing(), *remote)))
    co_return;
  std::map<int, Path> folders;
  for (const RemoteFile& file : remote->files) {
    const store::BulkWriter& writer = staging.writer(file.rank);
    folders[file.rank] = writer.folder() / store::checkpoints_folder /
                         concat(writer.attempt(), ".step", remote->step, ".pulled");
  }
  const auto download_one = [&](std::size_t index) -> Task<> {
    const RemoteFile& file = remote->files[index];
    co_await download(pull.client, pull.requests, file,
                      store::safe_join(folders.at(file.rank), file.path));
    pull.result.counts += {.files = 1, .file_bytes = file.bytes};
  };
  co_await for_each_concurrently(remote->files.size(), download_one);
  for (const auto& [rank, folder] : folders) {
    const store::NewManifest manifest = store::build_manifest(folder);
    store::write_synced(folder / store::manifest_name, manifest.document);
    staging.writer(rank).add(
        std::max(remote->saved_ms, staging.start_ms()),
        store::CheckpointEvent{.folder = folder.filename(),
                               .step = remote->step,
                               .shard_count = static_cast<int>(folders.size()),
                               .manifest_hash = store::content_hash(manifest.document),
                               .bytes = manifest.bytes,
                               .score = remote->score,
                               .higher_is_better = remote->higher_is_better});
  }
  pull.result.checkpoint_step = remote->step;
}

Task<> pull_files(const PullContext& pull, const Listing& assets) {
  PullStaging& staging = pull.staging;
  std::set<std::string> known;
  if (staging.existing() != nullptr) {
    const OutgoingFiles ours(*staging.existing(), staging.ledger(), {});
    for (const OutgoingFile& file : ours.all) known.insert(file.asset.label.id);
  }
  std::size_t left_there = 0;
  for (const auto& listed : assets) {
    const Json& asset = listed.second;
    const RemoteFile file = remote_file(asset);
    if (known.contains(file.id) || text_field(asset, "type") == "model-element") continue;
    if (!is_worth_fetching(asset)) {
      ++left_there;
      continue;
    }
    const Path copy = staging.scratch().path() / store::random_hex(12);
    co_await download(pull.client, pull.requests, file, copy);
    store::BulkWriter& writer = staging.writer(0);
    const std::string context = text_field(asset, "runContext");
    const store::FileAttributes label{.name = file.path,
                                      .step = integer_field(asset, "step"),
                                      .context = store::is_name(context) ? context : "",
                                      .id = file.id};
    const store::FileEvent event =
        store::store_file(writer.folder(), writer.attempt(), label,
                          [&](const store::BlockSink& take) { store::for_each_block(copy, take); });
    writer.add_event(staging.start_ms(), store::EventKind::file, event.body, event.data);
    pull.result.counts += {.files = 1, .file_bytes = file.bytes};
  }
  if (left_there == 0) co_return;
  pull.result.remarks.push_back(
      concat("only plain files of up to 16 MiB are fetched, which leaves ",
             store::pluralize(left_there, "asset"), " on Comet"));
}

}  // namespace waypost::uploader
