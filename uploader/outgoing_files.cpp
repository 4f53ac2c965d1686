#include "uploader/outgoing_files.hpp"

#include <algorithm>
#include <set>

#include "store/manifest.hpp"
#include "store/text.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::Json;
using store::StoredCheckpoint;

std::string hash_of(const Json& value) { return store::content_hash(store::dump(value)); }

std::string checkpoint_item(const std::string& folder) { return "checkpoint " + folder; }

OutgoingFile outgoing(const store::Experiment& experiment, const store::LoggedFile& logged) {
  OutgoingFile file{
      .asset = {logged.label}, .digest = logged.digest, .uri = logged.uri, .event = logged.event};
  if (!logged.path.empty()) file.content.emplace(logged.path, logged.digest.bytes);
  store::FileLabel& label = file.asset.label;
  if (label.id.empty()) {
    // Not of the address or the metadata, from which a bundle may strip names.
    const bool is_one_of_a_kind =
        label.overwrites || !logged.uri.empty() || !label.metadata.empty();
    label.id = is_one_of_a_kind ? hash_of({logged.event->stored->attempt, logged.event->number})
                                : hash_of({experiment.key(), logged.event->body});
  }
  return file;
}

/// Without those that a later one overwrites.
std::vector<OutgoingFile> outgoing_logged_files(const store::Experiment& experiment) {
  std::vector<OutgoingFile> files;
  std::size_t figures = 0;
  for (const store::LoggedFile& logged : store::logged_files(experiment)) {
    const store::FileLabel& label = logged.label;
    if (label.overwrites) {
      std::erase_if(files, [&](const OutgoingFile& earlier) {
        const store::FileLabel& theirs = earlier.asset.label;
        return std::tie(theirs.name, theirs.type, theirs.model) ==
               std::tie(label.name, label.type, label.model);
      });
    }
    files.push_back(outgoing(experiment, logged));
    if (label.type == image_type) files.back().asset.figure = figures++;
  }
  return files;
}

/// Each file's metadata lets `pull` tell a whole checkpoint from one whose upload broke off.
std::vector<OutgoingFile> outgoing_checkpoint(const store::Experiment& experiment,
                                              const StoredCheckpoint& checkpoint) {
  Json identity{experiment.key(), checkpoint.step};
  for (const StoredCheckpoint::Shard& shard : checkpoint.shards)
    identity.push_back(shard.record.manifest_hash);
  const std::string id = hash_of(identity);
  const store::ShardRecord& first = checkpoint.first();
  std::vector<OutgoingFile> files;
  for (const StoredCheckpoint::Shard& shard : checkpoint.shards) {
    const int rank = shard.attempt->rank;
    const std::string folder =
        concat("step-", checkpoint.step, "/", rank == 0 ? "" : concat("rank", rank, "/"));
    for (const auto& [relative, digest] :
         store::read_manifest(shard.path, shard.record.manifest_hash)) {
      const Json about{{"checkpoint", id},
                       {"saved", checkpoint.shards.front().time_ms},
                       {"score", first.score ? Json(*first.score) : Json()},
                       {"higher_is_better", first.higher_is_better},
                       {"rank", rank},
                       {"path", relative.native()},
                       {"hash", digest.hash}};
      files.push_back({.asset = {{.name = concat(folder, relative),
                                  .step = checkpoint.step,
                                  .model = checkpoint_model,
                                  .metadata = {{"waypost", about}},
                                  .id = hash_of({id, rank, relative.native()})}},
                       .digest = digest,
                       .content = store::Content(shard.path / relative, digest.bytes),
                       .checkpoint = first.folder});
    }
  }
  for (OutgoingFile& file : files) file.asset.label.metadata["waypost"]["files"] = files.size();
  return files;
}

void add_checkpoints(OutgoingFiles& files, const store::Experiment& experiment,
                     const LedgerState& ledger, store::CheckpointChoice choice) {
  const bool is_running = experiment.state() == State::running;
  const std::vector<StoredCheckpoint> recorded = store::list_checkpoints(experiment);
  if (!recorded.empty() && !is_running &&
      ledger.item(checkpoint_item(recorded.back().first().folder)).empty()) {
    // A copy that lacks the last checkpoint must not pass for the whole experiment.
    if (const auto absence = store::describe_absence(recorded.back())) {
      files.problems.push_back(*absence + ", or upload with --checkpoints none");
    } else if (const StoredCheckpoint& last = recorded.back();
               !last.is_complete && !last.is_pruned && !last.is_set_aside) {
      files.held_back.push_back(
          concat("the checkpoint at step ", last.step,
                 last.is_left_out ? " was left out of the bundle" : " is incomplete"));
    }
  }
  for (const StoredCheckpoint& checkpoint : store::chosen_checkpoints(experiment, choice)) {
    if (is_running) {
      files.held_back.push_back(
          concat("the checkpoint at step ", checkpoint.step, " is held back until the run ends"));
      continue;
    }
    try {
      std::ranges::move(outgoing_checkpoint(experiment, checkpoint), std::back_inserter(files.all));
    } catch (const Error& error) {
      files.problems.emplace_back(error.what());
    }
  }
}

/// The records of earlier bundles are kept, but their large files are not.
void find_carried(OutgoingFiles& files, const LedgerState& ledger, const CarriedFiles& carried) {
  std::size_t elsewhere = 0;
  for (OutgoingFile& file : files.all) {
    if (!file.content) continue;
    const auto found = carried.find(file.digest.hash);
    file.is_elsewhere = found == carried.end();
    if (!file.is_elsewhere) file.content = found->second;
    if (file.is_elsewhere && ledger.item(file.item()).empty()) ++elsewhere;
  }
  if (elsewhere == 0) return;
  files.problems.push_back(
      concat("Comet lacks ", store::count_of(elsewhere, "file"),
             " of it that these bundles and "
             "archives do not hold; add the one that does, or use --checkpoints none"));
}

}  // namespace

Items OutgoingFile::items_when_acknowledged() const {
  Items items{{item(), "acknowledged"}};
  if (!checkpoint.empty()) items[checkpoint_item(checkpoint)] = "begun";
  return items;
}

OutgoingFiles::OutgoingFiles(const store::Experiment& experiment, const LedgerState& ledger,
                             const DeliveryOptions& options)
    : all(outgoing_logged_files(experiment)) {
  if (options.checkpoints != store::CheckpointChoice::none) {
    add_checkpoints(*this, experiment, ledger, options.checkpoints);
  }
  for (OutgoingFile& file : all) {
    while (!ledger.item(file.spoilt_item()).empty())
      file.asset.label.id = hash_of(file.asset.label.id);
  }
  // A file that was pulled may have been logged again since.
  std::set<std::string> ids;
  std::erase_if(all,
                [&](const OutgoingFile& file) { return !ids.insert(file.asset.label.id).second; });
  if (options.carried != nullptr) find_carried(*this, ledger, *options.carried);
}

std::vector<OutgoingFile> OutgoingFiles::due(const LedgerState& ledger) const {
  std::vector<OutgoingFile> files;
  std::ranges::copy_if(all, std::back_inserter(files), [&](const OutgoingFile& file) {
    return !file.is_elsewhere && ledger.item(file.item()).empty();
  });
  return files;
}

}  // namespace waypost::uploader
