#pragma once

#include <map>
#include <optional>
#include <string>

#include "store/base/temp_files.hpp"
#include "store/read/store.hpp"
#include "store/write/bulk_writer.hpp"
#include "uploader/sync/uploader_stamp.hpp"

namespace waypost::uploader {

/// What a pull brings is one launch, with an attempt for each rank. It is put together out of
/// sight.
class PullStaging {
 public:
  /// `about` is Comet's metadata of the experiment.
  PullStaging(const store::Store& store, const std::string& key, std::string server,
              store::Json about, UploaderStamp marker);

  /// The experiment as the store has it already, or null.
  [[nodiscard]] store::Experiment* resident() { return resident_ ? &*resident_ : nullptr; }
  [[nodiscard]] const LedgerState& ledger() const { return ledger_; }
  [[nodiscard]] bool is_from_waypost() const { return !marker_.text.empty(); }
  [[nodiscard]] bool is_running() const;
  [[nodiscard]] const store::TempFolder& scratch() const { return scratch_; }
  [[nodiscard]] std::int64_t start_ms() const { return start_ms_; }

  store::BulkWriter& recorder(int rank);
  void note_time(std::int64_t time_ms) { last_seen_ms_ = std::max(last_seen_ms_, time_ms); }

  /// Merges it into the store, with a receipt for all of it.
  void commit();

 private:
  [[nodiscard]] LedgerState receipt() const;

  const store::Store* store_;
  std::string server_;
  store::Json about_;
  UploaderStamp marker_;
  store::TempFolder scratch_;
  store::Path folder_;
  std::optional<store::Experiment> resident_;
  LedgerState ledger_;

  std::int64_t start_ms_;
  std::int64_t last_seen_ms_;
  store::AttemptStart start_;
  std::uint64_t number_ = 1;
  std::map<int, store::BulkWriter> recorders_;
};

}  // namespace waypost::uploader
