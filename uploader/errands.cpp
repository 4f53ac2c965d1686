#include "uploader/errands.hpp"

#include <algorithm>

#include "store/checkpoints.hpp"
#include "store/logged_files.hpp"
#include "store/manifest.hpp"
#include "store/metadata.hpp"
#include "store/text.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::Json;
using store::StoredCheckpoint;

constexpr std::size_t batch_parameters_max = 1000;

std::string fingerprint(const Json& value) { return store::content_hash(store::dump(value)); }

void add_if_due(std::vector<Errand>& errands, const LedgerState& ledger, Errand errand) {
  const auto is_due = [&](const auto& item) { return ledger.item(item.first) != item.second; };
  if (std::ranges::any_of(errand.items, is_due)) errands.push_back(std::move(errand));
}

Errand other_errand(const std::string& name, const Json& value) {
  return {concat("the value ", store::in_quotes(name)),
          {{"other " + name, fingerprint(value)}},
          {.details = 1},
          [name, value](const Protocol& protocol) { return protocol.other(name, value); }};
}

void add_parameters(std::vector<Errand>& errands, const LedgerState& ledger,
                    const store::Metadata& metadata) {
  Items items;
  Json entries = Json::array();
  const auto close_batch = [&] {
    if (items.empty()) return;
    const std::size_t count = items.size();
    errands.push_back({store::count_of(count, "parameter"),
                       std::exchange(items, {}),
                       {.details = count},
                       [batch = std::exchange(entries, Json::array())](const Protocol& protocol) {
                         return protocol.parameters(batch);
                       }});
  };
  for (const auto& [name, values] : metadata.parameters) {
    const store::ParameterValue& current = values.back();
    const std::string id = "parameter " + name;
    if (ledger.item(id) == fingerprint(current.value)) continue;
    items[id] = fingerprint(current.value);
    entries.push_back(parameter_entry(current.path, current.value, current.time_ms));
    if (items.size() == batch_parameters_max) close_batch();
  }
  close_batch();
}

std::vector<Errand> detail_errands(const store::Experiment& experiment, const LedgerState& ledger) {
  store::Metadata metadata(experiment.history());
  if (!metadata.name.empty()) metadata.others["Name"] = metadata.name;
  const auto is_nested = [](const auto& entry) { return entry.second.back().path.size() > 1; };
  if (std::ranges::any_of(metadata.parameters, is_nested))
    metadata.others["hasNestedParams"] = true;

  std::vector<Errand> errands;
  for (const auto& [name, value] : metadata.others) {
    add_if_due(errands, ledger, other_errand(name, value));
  }
  if (!metadata.tags.empty()) {
    const Json tags = metadata.tags;
    add_if_due(errands, ledger,
               {"the tags",
                {{"tags", fingerprint(tags)}},
                {.details = 1},
                [tags](const Protocol& protocol) { return protocol.tags(tags); }});
  }
  add_parameters(errands, ledger, metadata);
  return errands;
}

Errand file_errand(store::Experiment& experiment, Asset asset, const store::LoggedFile& file) {
  asset.id = fingerprint({experiment.key(), asset.model, asset.file_name,
                          asset.step ? Json(*asset.step) : Json(), file.digest.hash});
  return {concat("the file ", store::in_quotes(asset.file_name)),
          {{"file " + asset.id, "acknowledged"}},
          {.files = 1, .file_bytes = file.digest.bytes},
          [&experiment, asset, file](const Protocol& protocol) {
            HttpRequest request = protocol.asset(asset);
            if (file.path.empty()) {
              request.body = experiment.data_of(*file.event);
            } else {
              store::verify_file(file.path, file.digest);
              request.file = file.path;
            }
            return request;
          }};
}

std::vector<StoredCheckpoint> chosen_checkpoints(const store::Experiment& experiment,
                                                 CheckpointChoice choice) {
  if (choice == CheckpointChoice::none) return {};
  std::vector<StoredCheckpoint> usable = store::list_checkpoints(experiment);
  std::erase_if(usable, [](const StoredCheckpoint& one) { return !one.is_usable(); });
  if (usable.empty() || choice == CheckpointChoice::all) return usable;
  const StoredCheckpoint* const best = store::best_checkpoint(usable);
  return {choice == CheckpointChoice::best && best != nullptr ? *best : usable.back()};
}

std::string item_of(const StoredCheckpoint& checkpoint) {
  return "checkpoint " + checkpoint.first().folder;
}

/// A copy that lacks the last checkpoint must not pass for the whole experiment.
std::optional<std::string> absence_of_last(const store::Experiment& experiment,
                                           const LedgerState& ledger) {
  const std::vector<StoredCheckpoint> all = store::list_checkpoints(experiment);
  if (all.empty() || !ledger.item(item_of(all.back())).empty()) return std::nullopt;
  return store::describe_absence(all.back());
}

std::vector<Errand> checkpoint_errands(store::Experiment& experiment, const LedgerState& ledger,
                                       const StoredCheckpoint& checkpoint) {
  std::vector<Errand> errands;
  for (const StoredCheckpoint::Shard& shard : checkpoint.shards) {
    const int rank = shard.attempt->rank;
    const std::string folder =
        concat("step-", checkpoint.step, "/", rank == 0 ? "" : concat("rank", rank, "/"));
    for (const auto& [relative, digest] :
         store::read_manifest(shard.path, shard.record.manifest_hash)) {
      const Asset asset{
          .file_name = concat(folder, relative), .step = checkpoint.step, .model = "checkpoint"};
      const store::LoggedFile file{
          .name = {}, .digest = digest, .step = {}, .path = shard.path / relative};
      Errand errand = file_errand(experiment, asset, file);
      errand.items[item_of(checkpoint)] = "begun";
      add_if_due(errands, ledger, std::move(errand));
    }
  }
  return errands;
}

}  // namespace

std::vector<Errand> overlap_errands(const Overlap& overlap, const LedgerState& ledger) {
  Errand note = other_errand(
      "waypost_overlap",
      overlap.points == 0
          ? "none"
          : concat(store::count_of(overlap.points, "point"), " at steps from ", overlap.step_min,
                   " to ", overlap.step_max, " came from a launch that was rewound or replaced"));
  std::vector<Errand> errands;
  const bool was_noted = !ledger.item(note.items.begin()->first).empty();
  if (overlap.points > 0 || was_noted) add_if_due(errands, ledger, std::move(note));
  return errands;
}

Errands::Errands(store::Experiment& experiment, const LedgerState& ledger, CheckpointChoice choice)
    : details(detail_errands(experiment, ledger)) {
  for (const store::LoggedFile& file : store::logged_files(experiment)) {
    add_if_due(files, ledger,
               file_errand(experiment, {.file_name = file.name, .step = file.step}, file));
  }
  if (choice != CheckpointChoice::none && experiment.state() != State::running) {
    if (const auto absence = absence_of_last(experiment, ledger)) {
      problems.push_back(*absence + ", or upload with --checkpoints none");
    }
  }
  for (const StoredCheckpoint& checkpoint : chosen_checkpoints(experiment, choice)) {
    if (experiment.state() == State::running) {
      checkpoint_held_back = checkpoint.step;
      continue;
    }
    try {
      std::ranges::move(checkpoint_errands(experiment, ledger, checkpoint),
                        std::back_inserter(files));
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }
}

Amount Errands::amount() const {
  Amount total;
  for (const Errand& errand : details) total += errand.amount;
  for (const Errand& errand : files) total += errand.amount;
  return total;
}

}  // namespace waypost::uploader
