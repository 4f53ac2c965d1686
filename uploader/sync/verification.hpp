// `upload --verify`: compares the server with the store, metric by metric and file by file. It does
// not trust the ledger, since a server may acknowledge something and then lose it. It sends nothing
// itself: it revokes acknowledgements, and the senders then find those things due.
#pragma once

#include <map>
#include <string>

#include "uploader/destination/remote_series.hpp"
#include "uploader/plan/outgoing_files.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// Call `compare`, send what is due, and then call `confirm`. The tasks throw `UploadAborted`.
class Verification {
 public:
  explicit Verification(const SyncContext& sync) : sync_(&sync) {}

  /// Revokes the acknowledgement of whatever the server lacks, and makes due what it has refused.
  Task<> compare();
  /// Looks again for what was missing, and puts the findings in the report. What is still not there
  /// is a failure, and so are repeats that no earlier report has told of.
  Task<> confirm();

 private:
  struct Finding {
    /// Such as "10,000 points".
    std::string size{};
    /// What was wrong at first, if anything.
    std::string missing{};
    /// Why it cannot be compared, or empty.
    std::string unverifiable{};
    /// What the server has refused for good, such as "will not take 2 points", or empty.
    std::string kept{};
    bool is_still_missing = false;
    /// How many more times the server shows points than they were logged.
    std::uint64_t repeats = 0;
    /// How many other points the server shows that the store lacks.
    std::uint64_t surplus = 0;

    [[nodiscard]] std::string status() const;
    /// Counts the finding once, under its worst condition.
    void count_in(VerifiedCounts& counts) const;
  };

  void record_revocation() const;
  void report_unknown_repeats() const;
  Task<> compare_series(bool is_first);
  Task<> compare_files(bool is_first);
  Task<> compare_metadata();
  /// Returns how many acknowledged points it still waits for.
  std::uint64_t check_series(const store::SeriesKey& series, RemoteSeries& remote, bool is_first,
                             bool is_last_poll);
  /// Returns whether it still waits for an acknowledged file.
  bool check_files(const OutgoingFiles& chosen, const RemoteFiles* assets, bool is_first,
                   bool is_last_poll);
  /// Returns an empty string if the list, which may be null, can show whether the file is there.
  [[nodiscard]] std::string why_unverifiable(const OutgoingFile& file,
                                             const RemoteFiles* assets) const;

  const SyncContext* sync_;
  std::map<store::SeriesKey, Finding> series_;
  /// In the order of `OutgoingFiles`.
  std::vector<std::pair<std::string, Finding>> files_;
};

}  // namespace waypost::uploader
