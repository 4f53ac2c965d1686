#include "uploader/plan/outgoing_files.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "store/base/text.hpp"
#include "store/format/manifest.hpp"
#include "uploader/ledger/ledger.hpp"
#include "uploader/plan/refusals.hpp"

namespace waypost::uploader {
namespace {

using store::StoredCheckpoint;

std::string hash_of(const Json& value) { return store::content_hash(store::dump(value)); }

std::string checkpoint_key(const std::string& folder) { return "checkpoint " + folder; }

OutgoingFile outgoing(const store::Experiment& experiment, const store::LoggedFile& logged) {
  OutgoingFile file{.asset = {logged.label},
                    .digest = logged.digest,
                    .uri = logged.uri,
                    .event = logged.event,
                    .path = store::stored_path_of(logged.digest)};
  if (!logged.path.empty()) file.content.emplace(logged.path, logged.digest.bytes);
  file.asset.label.id = store::asset_id_of(experiment, logged);
  return file;
}

/// Returns the logged files and links, without those that a later one overwrites.
std::vector<OutgoingFile> outgoing_logged_files(const store::Experiment& experiment,
                                                const SettledFiles& settled) {
  const std::vector<store::LoggedFile> logged = store::logged_files(experiment, settled.records);
  const auto name_of = [](const store::FileAttributes& label) {
    return std::tie(label.name, label.type, label.model);
  };
  std::map<decltype(name_of({})), const store::LoggedFile*> last_overwrite;
  for (const store::LoggedFile& file : logged) {
    if (file.label.overwrites) last_overwrite[name_of(file.label)] = &file;
  }
  std::vector<OutgoingFile> files;
  std::set<decltype(name_of({}))> names;
  std::size_t figures = settled.figures;
  for (const store::LoggedFile& file : logged) {
    const bool is_figure = file.label.type == image_type;
    const auto last = last_overwrite.find(name_of(file.label));
    if (!file.is_freed && (last == last_overwrite.end() || last->second <= &file)) {
      files.push_back(outgoing(experiment, file));
      files.back().has_earlier_namesake = !names.insert(name_of(file.label)).second;
      if (is_figure) files.back().asset.figure = figures;
    }
    if (is_figure) ++figures;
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
  const store::CheckpointEvent& first = checkpoint.first();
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
                       {"higher_is_better", store::value_or_null(first.higher_is_better)},
                       {"rank", rank},
                       {"path", relative.native()},
                       {"hash", digest.hash}};
      files.push_back({.asset = {{.name = concat(folder, relative),
                                  .step = checkpoint.step,
                                  .model = checkpoint_model,
                                  .metadata = {{"waypost", about}},
                                  .id = hash_of({id, rank, relative.native()})}},
                       .digest = digest,
                       .content = store::FileExtents(shard.path / relative, digest.bytes),
                       .checkpoint = first.folder,
                       .path = (shard.path / relative).lexically_relative(experiment.folder())});
    }
  }
  for (OutgoingFile& file : files) file.asset.label.metadata["waypost"]["files"] = files.size();
  return files;
}

/// Of the checkpoints of one step, the best is to be used, or else the last of those chosen.
bool has_preferred_namesake(const store::Experiment& experiment, const StoredCheckpoint& checkpoint,
                            const std::vector<StoredCheckpoint>& chosen,
                            const std::vector<StoredCheckpoint>& recorded) {
  if (std::ranges::count(recorded, checkpoint.step, &StoredCheckpoint::step) < 2) return false;
  std::vector<StoredCheckpoint> rivals =
      store::chosen_checkpoints(experiment, store::CheckpointChoice::best);
  rivals.insert(rivals.end(), chosen.rbegin(), chosen.rend());
  const auto preferred = std::ranges::find(rivals, checkpoint.step, &StoredCheckpoint::step);
  return preferred->first().folder != checkpoint.first().folder;
}

void add_checkpoints(OutgoingFiles& files, const store::Experiment& experiment,
                     const LedgerState& ledger, store::CheckpointChoice choice) {
  const bool is_running = experiment.state() == State::running;
  const std::vector<StoredCheckpoint> recorded = store::list_checkpoints(experiment);
  if (!recorded.empty() && !is_running &&
      !ledger.has(checkpoint_key(recorded.back().first().folder))) {
    // A copy that lacks the last checkpoint must not pass for the whole experiment.
    if (const auto absence = store::describe_absence(recorded.back())) {
      files.problems.push_back(*absence + ", or upload with --checkpoints none");
    } else if (const StoredCheckpoint& last = recorded.back();
               !last.is_complete && !last.is_pruned && !last.is_set_aside) {
      files.deferred.push_back(
          concat("the checkpoint at step ", last.step,
                 last.is_left_out ? " was left out of the bundle" : " is incomplete"));
    }
  }
  const std::vector<StoredCheckpoint> chosen = store::chosen_checkpoints(experiment, choice);
  for (const StoredCheckpoint& checkpoint : chosen) {
    if (is_running) {
      files.deferred.push_back(
          concat("the checkpoint at step ", checkpoint.step, " is held back until the run ends"));
      continue;
    }
    try {
      const bool yields = has_preferred_namesake(experiment, checkpoint, chosen, recorded);
      for (OutgoingFile& file : outgoing_checkpoint(experiment, checkpoint)) {
        file.has_preferred_namesake = yields;
        if (std::ranges::count(checkpoint.files_left_out, experiment.folder() / file.path) == 0) {
          files.all.push_back(std::move(file));
        } else {
          files.deferred.push_back(concat("the file ", store::in_quotes(file.asset.label.name),
                                          " was left out of the bundle"));
        }
      }
    } catch (const Error& error) {
      files.problems.emplace_back(error.what());
    }
  }
}

/// Each new id is the hash of the one before, so every copy of the ledger arrives at the same.
void skip_corrupt_ids(OutgoingFile& file, const LedgerState& ledger) {
  while (ledger.has(file.corrupt_upload_key())) file.asset.label.id = hash_of(file.asset.label.id);
}

/// A file that was freed because one server has it cannot go to another.
void report_freed(OutgoingFiles& files, const store::Experiment& experiment,
                  const LedgerState& ledger) {
  if (experiment.history().freed_files.empty()) return;
  std::size_t count = 0;
  for (const store::LoggedFile& file : store::logged_files(experiment)) {
    if (file.is_freed && !is_on_server(outgoing(experiment, file), ledger, Proof::acknowledged))
      ++count;
  }
  if (count == 0) return;
  files.deferred.push_back(concat("`waypost gc` has freed ", store::pluralize(count, "file"),
                                  " that only another server has"));
}

/// Points the files at the bundles of this upload. The records of earlier bundles are kept, but
/// their large files are not.
void find_packaged(OutgoingFiles& files, const LedgerState& ledger,
                   const PackagedFiles& packaged_files) {
  for (OutgoingFile& file : files.all) {
    if (!file.content) continue;
    const auto found = packaged_files.find(file.digest.hash);
    file.is_elsewhere = found == packaged_files.end();
    if (!file.is_elsewhere) file.content = found->second;
    if (file.is_elsewhere && files.is_due(file, ledger)) ++files.due_elsewhere;
  }
}

}  // namespace

LedgerValues values_when_acknowledged(const OutgoingFile& file) {
  LedgerValues values{{file.upload_key(), "acknowledged"}};
  if (!file.checkpoint.empty()) values[checkpoint_key(file.checkpoint)] = "begun";
  return values;
}

FilteredFile::FilteredFile(const store::OutboundFilter& filter, const store::Experiment& experiment,
                           OutgoingFile original)
    : file(std::move(original)) {
  store::FileAttributes& label = file.asset.label;
  if (file.uri.empty()) search = filter.search(label.name);
  is_marked = search && filter.is_marked(experiment, file.path);
  if (file.event && file.uri.empty()) {
    // A bundle's large files are not in the experiment's folder.
    const auto read = [&] {
      if (!file.content) return experiment.data_of(*file.event);
      std::string whole;
      file.content->verify(file.digest, [&](std::string_view block) { whole += block; });
      return whole;
    };
    if (std::optional<std::string> masked = filter.redact_file(label, file.digest.bytes, read)) {
      file.bytes = std::move(*masked);
      file.content.reset();
      is_marked = false;
    } else if (!file.content) {
      file.bytes = read();
    }
    if (search) search->add(file.bytes);
  }
  file.uri = filter.redact_text(file.uri);
  for (std::string* text : {&label.name, &label.context, &label.model})
    *text = filter.redact_name(*text);
  if (file.event) {
    label.metadata = filter.redacted_json(label.metadata);
  } else {
    Json& path = label.metadata["waypost"]["path"];
    path = filter.redact_name(path.get<std::string>());
  }
}

void FilteredFile::read_through() {
  if (!file.content || is_marked) return;
  file.content->verify(file.digest, [&](std::string_view block) {
    if (search) search->add(block);
  });
}

store::OutboundFilter outbound_filter_for(const store::Experiment& experiment, bool sends_secrets) {
  const std::string kept_prefix = OutgoingFile().kept_key();
  std::set<std::string> paths;
  for (const std::string& server : servers_of(experiment)) {
    const LedgerState ledger = read_ledger(experiment, server);
    for (const auto& [id, fingerprint] : ledger.values()) {
      if (id.starts_with(kept_prefix)) paths.insert(id.substr(kept_prefix.size()));
    }
  }
  return store::OutboundFilter(experiment, sends_secrets, std::move(paths));
}

bool is_on_server(OutgoingFile file, const LedgerState& ledger, Proof proof) {
  skip_corrupt_ids(file, ledger);
  return proof == Proof::verified ? ledger.value(file.upload_key()) == verified_value
                                  : ledger.has(file.upload_key());
}

bool is_acknowledged(const store::Experiment& experiment, const StoredCheckpoint& checkpoint,
                     const LedgerState& ledger, Proof proof) {
  try {
    return std::ranges::all_of(outgoing_checkpoint(experiment, checkpoint),
                               [&](const auto& file) { return is_on_server(file, ledger, proof); });
  } catch (const Error&) {
    return false;  // Without its manifest, nobody can tell.
  }
}

void settle_logged_files(const store::Experiment& experiment, SettledFiles& settled) {
  for (const store::LoggedFile& file : store::logged_files(experiment, settled.records)) {
    if (file.label.type == image_type) ++settled.figures;
  }
  settled.records = experiment.records();
}

bool is_still_starting(const store::Experiment& experiment) {
  return experiment.state() == State::running &&
         std::ranges::any_of(experiment.attempts(), [](const store::Attempt& attempt) {
           return attempt.role == Role::training && attempt.state == State::running &&
                  !attempt.has_results;
         });
}

OutgoingFiles::OutgoingFiles(const store::Experiment& experiment, const LedgerState& ledger,
                             const DeliveryOptions& options)
    : all(outgoing_logged_files(experiment, options.settled_files)),
      sends_secrets(options.sends_secrets) {
  if (options.checkpoints != store::CheckpointChoice::none) {
    add_checkpoints(*this, experiment, ledger, options.checkpoints);
  }
  for (OutgoingFile& file : all) skip_corrupt_ids(file, ledger);
  report_freed(*this, experiment, ledger);
  // A file that was pulled may have been logged again since.
  std::set<std::string> ids;
  std::erase_if(all,
                [&](const OutgoingFile& file) { return !ids.insert(file.asset.label.id).second; });
  const bool is_starting = is_still_starting(experiment);
  std::erase_if(all, [&](const OutgoingFile& file) {
    const std::string& type = file.asset.label.type;
    return is_starting && (type == store::source_code_type || type == store::git_patch_type);
  });
  for (const OutgoingFile& file : all) {
    if (is_kept(file, ledger)) deferred.push_back(store::describe_kept(file.asset.label.name));
  }
  if (options.packaged_files != nullptr) find_packaged(*this, ledger, *options.packaged_files);
}

bool OutgoingFiles::is_kept(const OutgoingFile& file, const LedgerState& ledger) const {
  return !sends_secrets && ledger.has(file.kept_key()) && !ledger.has(file.upload_key());
}

bool OutgoingFiles::is_due(const OutgoingFile& file, const LedgerState& ledger) const {
  return !ledger.has(file.upload_key()) && !is_kept(file, ledger) && !is_refused(file, ledger);
}

std::vector<OutgoingFile> OutgoingFiles::due(const LedgerState& ledger) const {
  std::vector<OutgoingFile> files;
  std::ranges::copy_if(all, std::back_inserter(files), [&](const OutgoingFile& file) {
    return !file.is_elsewhere && is_due(file, ledger);
  });
  // A server may limit the models of a run, and the checkpoints matter more than any other.
  std::ranges::stable_partition(files, [](const OutgoingFile& file) {
    return file.asset.label.model.empty() || !file.checkpoint.empty();
  });
  return files;
}

}  // namespace waypost::uploader
