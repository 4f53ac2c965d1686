// Collects what a pull brings in a temporary folder, as one launch with an attempt for each rank.
// The store does not change before `commit`, so a pull that fails or is killed adds nothing.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "store/base/temp_files.hpp"
#include "store/index/store.hpp"
#include "store/write/bulk_writer.hpp"
#include "uploader/ledger/ledger_state.hpp"
#include "uploader/sync/uploader_stamp.hpp"

namespace waypost::uploader {

class PullStaging {
 public:
  /// `server` is the server's id, `about` is Comet's metadata of the experiment, and `stamp` is the
  /// stamp that Comet shows.
  PullStaging(const store::Store& store, const std::string& key, std::string server, Json about,
              UploaderStamp stamp);

  /// Returns the experiment as the store has it already, or null.
  [[nodiscard]] store::Experiment* existing() { return existing_ ? &*existing_ : nullptr; }
  [[nodiscard]] const LedgerState& ledger() const { return ledger_; }
  [[nodiscard]] bool is_from_waypost() const { return !stamp_.text.empty(); }
  [[nodiscard]] bool is_running() const;
  [[nodiscard]] const store::TempFolder& scratch() const { return scratch_; }
  [[nodiscard]] std::int64_t start_ms() const { return start_ms_; }

  /// Returns the writer of a rank's attempt, which is started on first use.
  store::BulkWriter& writer(int rank);
  void extend_to(std::int64_t time_ms) { last_seen_ms_ = std::max(last_seen_ms_, time_ms); }

  /// Merges the launch into the store, with a receipt that marks all of it as delivered.
  void commit();

 private:
  [[nodiscard]] LedgerState receipt() const;

  const store::Store* store_;
  std::string server_;
  Json about_;
  UploaderStamp stamp_;
  store::TempFolder scratch_;
  Path folder_;
  std::optional<store::Experiment> existing_;
  LedgerState ledger_;

  std::int64_t start_ms_;
  std::int64_t last_seen_ms_;
  store::AttemptStart start_;
  std::uint64_t number_ = 1;
  std::map<int, store::BulkWriter> writers_;
};

}  // namespace waypost::uploader
