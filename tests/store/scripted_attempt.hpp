// Writes an attempt's journal record by record, for table tests of the readers. It has no thread
// and never syncs, and it can leave an attempt without an end, or with a time in the past.
#pragma once

#include <fstream>

#include "store/base/clock.hpp"
#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/events.hpp"
#include "store/format/journal_scanner.hpp"
#include "store/format/manifest.hpp"
#include "tests/store/scratch.hpp"

namespace waypost::test {

struct AttemptScript {
  /// The number of the attempt and of its launch. Every point that it logs has this value.
  int number = 1;
  /// The launch that it saw when it started, or 0 for none.
  int after = number - 1;
  Role role = Role::training;
  int rank = 0;
  /// The time of its records, until it waits.
  std::int64_t time_ms = store::now_ms();
  std::string job{};
  int restart = 0;
  store::ProcessIdentity process{};
};

class ScriptedAttempt {
 public:
  ScriptedAttempt(const Scratch& scratch, AttemptScript script)
      : script_(std::move(script)), folder_(scratch.folder()) {
    if (std::filesystem::create_directories(folder_)) {
      store::Json creation = to_json(store::CreationRecord{});
      creation["token"] = "token";
      overwrite(folder_ / store::experiment_document, store::encode_document(creation));
    }
    store::AttemptStart start{.launch = store::concat("launch", script_.number),
                              .process = script_.process,
                              .slurm_job = script_.job,
                              .slurm_restart = script_.restart};
    if (script_.after > 0) start.after = {store::concat("launch", script_.after)};
    append(store::journal_header());
    add_raw("start", encode_start(start));
  }

  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] store::Path journal() const { return folder_ / (id_ + ".0001.journal"); }
  /// The folder of the checkpoint that was saved at `step`.
  [[nodiscard]] std::string folder_at(std::int64_t step) const {
    return store::concat(id_, ".step", step, ".x");
  }

  ScriptedAttempt& add_raw(std::string_view kind, std::string_view json,
                           std::string_view data = {}) {
    return append(encoder_.event(++last_record_, script_.time_ms, kind, json, data));
  }

  template <typename Body>
  ScriptedAttempt& add(const Body& body) {
    return add_raw(name_of(Body::kind), store::dump(body.encode()));
  }

  ScriptedAttempt& log_at(const Position& position, std::string_view name = "loss") {
    const Metric metric(name, script_.number);
    return append(encoder_.points(++last_record_, script_.time_ms, {&metric, 1}, position));
  }

  /// Logs all of `names` in one call.
  ScriptedAttempt& log_names(const Position& position, const std::vector<std::string>& names) {
    std::vector<Metric> metrics;
    metrics.reserve(names.size());
    for (const std::string& name : names) metrics.emplace_back(name, script_.number);
    return append(encoder_.points(++last_record_, script_.time_ms, metrics, position));
  }

  /// Logs "loss" at each step from `first` to `last`.
  ScriptedAttempt& log(std::int64_t first, std::int64_t last) {
    for (std::int64_t step = first; step <= last; ++step) log_at({.step = step});
    return *this;
  }

  /// Rewinds `earlier`, as far as that has been written.
  ScriptedAttempt& rewind(const ScriptedAttempt& earlier, std::optional<std::int64_t> step) {
    return add(store::RewindEvent{step, {{earlier.id_, earlier.last_record_}}});
  }

  /// Like `rewind`, and names the checkpoint that `earlier` saved at `step`.
  ScriptedAttempt& resume(const ScriptedAttempt& earlier, std::int64_t step) {
    return add(
        store::RewindEvent{step, {{earlier.id_, earlier.last_record_}}, earlier.folder_at(step)});
  }

  /// Saves a checkpoint with one file, `weights`.
  ScriptedAttempt& save(std::int64_t step, std::optional<double> score = {},
                        std::optional<bool> higher_is_better = false, int shards = 1) {
    const store::Path saved = folder_ / store::checkpoints_folder / folder_at(step);
    const std::string manifest =
        store::encode_manifest({{"weights", {store::content_hash("1234"), 4}}});
    std::filesystem::create_directories(saved);
    overwrite(saved / "weights", "1234");
    overwrite(saved / store::manifest_name, manifest);
    return add(store::CheckpointEvent{folder_at(step), step, shards, store::content_hash(manifest),
                                      4, score, higher_is_better});
  }

  /// Alters the file of the checkpoint at `step`.
  ScriptedAttempt& damage(std::int64_t step) {
    overwrite(folder_ / store::checkpoints_folder / folder_at(step) / "weights", "4321");
    return *this;
  }

  /// Makes the later records this much newer.
  ScriptedAttempt& wait(std::int64_t seconds) {
    script_.time_ms += 1000 * seconds;
    return *this;
  }

  ScriptedAttempt& end(State state = State::finished) { return add(store::EndEvent{state}); }

 private:
  ScriptedAttempt& append(std::string_view bytes) {
    std::ofstream(journal(), std::ios::binary | std::ios::app) << bytes;
    return *this;
  }

  AttemptScript script_;
  store::Path folder_;
  std::string id_ = store::new_attempt_id(
      {static_cast<std::uint64_t>(script_.number), script_.role, script_.rank});
  store::RecordEncoder encoder_{id_};
  std::uint64_t last_record_ = 0;
};

}  // namespace waypost::test
