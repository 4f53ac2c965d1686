// Builds small experiments with fixed times and ids, so that a test can name exact results.
#pragma once

#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/read/experiment.hpp"
#include "store/write/bulk_writer.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::test {

/// Memory, where there is some, since a ledger is synced dozens of times in one upload.
inline store::Path fast_folder() {
  return store::is_present("/dev/shm") ? store::Path("/dev/shm") : store::temporary_folder();
}

/// An experiment in a temporary folder, created at time 1000.
class StoredExperiment {
 public:
  StoredExperiment() : scratch_(fast_folder()), folder_(scratch_.make(std::string(32, 'a'))) {
    store::write_creation_record(
        folder_, {.token = "token", .created_ms = 1000, .mode = Mode::get_or_create});
  }

  [[nodiscard]] const store::Path& folder() const { return folder_; }
  static std::string attempt_id(int launch) {
    return store::concat("00000", launch, "-t0-0123456789ab");
  }

  /// Starts launch 1, 2, ... at 1000 times its number. The caller must `end` the writer.
  [[nodiscard]] store::BulkWriter launch(int number, store::AttemptStart start = {}) const {
    start.launch = store::concat("launch", number);
    if (number > 1) start.after = {store::concat("launch", number - 1)};
    return {folder_, attempt_id(number), start, std::int64_t{1000} * number};
  }

  /// A whole launch that logs `values` as "loss", from `first_step` on, in records 2, 3, ...
  void log_loss(int number, std::int64_t first_step, const std::vector<double>& values) const {
    store::BulkWriter writer = launch(number);
    std::int64_t time_ms = std::int64_t{1000} * number;
    for (const double value : values)
      writer.add_number(++time_ms, "loss", value, {.step = first_step++});
    writer.end(time_ms, State::finished);
  }

 private:
  store::TempFolder scratch_;
  store::Path folder_;
};

/// Records of "loss" in the first launch.
inline uploader::PointSet loss_records(store::Range records) {
  uploader::PointSet points;
  points[{"loss", ""}][StoredExperiment::attempt_id(1)].add(records);
  return points;
}

inline uploader::LedgerState with_loss(uploader::LedgerState state, uploader::DeliveryStatus status,
                                       store::Range records) {
  for (const store::Json& entry : uploader::LedgerState::entries_for(status, loss_records(records)))
    state.apply(entry);
  return state;
}

inline uploader::LedgerState ledger_of_values(const uploader::LedgerValues& values) {
  uploader::LedgerState state;
  for (const store::Json& entry : uploader::LedgerState::entries_for(values)) state.apply(entry);
  return state;
}

}  // namespace waypost::test
