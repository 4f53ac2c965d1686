#pragma once

#include <map>
#include <string>

#include "uploader/comet/read_api.hpp"
#include "uploader/destination/remote_series.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// Compares Comet with the store, metric by metric and file by file. The tasks throw
/// `UploadAborted`.
class Verification {
 public:
  explicit Verification(const SyncContext& pass) : pass_(&pass) {}

  /// Takes back the acknowledgement of what Comet lacks, which makes it due.
  Task<> compare();
  /// After that has been sent: looks for it again, and puts the findings in the report. What is
  /// still not there is a failure, and so are repeats that no earlier report has told of.
  Task<> confirm();

 private:
  struct Finding {
    /// Such as "10,000 points".
    std::string size{};
    /// What was wrong at first, if anything.
    std::string missing{};
    /// Why it cannot be compared, or empty.
    std::string unverifiable{};
    bool is_still_missing = false;
    /// Points that Comet shows more often than they were logged.
    std::uint64_t repeats = 0;
    /// Other points that Comet shows and the store lacks.
    std::uint64_t surplus = 0;

    [[nodiscard]] std::string status() const;
  };

  void note_taking_back() const;
  void report_unknown_repeats() const;
  Task<> compare_series(bool is_first);
  Task<> compare_files(bool is_first);
  Task<> compare_details();
  /// Returns how many acknowledged points it still waits for.
  std::uint64_t judge_series(const store::SeriesKey& series, RemoteSeries& shown, bool is_first,
                             bool is_last_look);
  /// Returns whether it still waits for an acknowledged file.
  bool judge_files(const Listing* assets, bool is_first, bool is_last_look);

  const SyncContext* pass_;
  std::map<store::SeriesKey, Finding> series_;
  /// In the order of `OutgoingFiles`.
  std::vector<std::pair<std::string, Finding>> files_;
};

}  // namespace waypost::uploader
