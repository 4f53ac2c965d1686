// What became of one experiment in an upload or a dry run, and the sentences that tell the user.
// The commands print a report, and derive their exit status from `is_complete`.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/read/history.hpp"
#include "uploader/net/request_result.hpp"

namespace waypost::uploader {

struct UploadCounts {
  std::uint64_t points = 0;
  std::uint64_t files = 0;
  std::uint64_t file_bytes = 0;
  /// Chunks of console output, which messages call pieces.
  std::uint64_t output = 0;
  /// Metadata items, and the run's state.
  std::uint64_t details = 0;

  [[nodiscard]] bool is_empty() const { return points + files + output + details == 0; }
  bool operator==(const UploadCounts&) const = default;
  UploadCounts& operator+=(const UploadCounts& more);
};

/// Returns a phrase such as "2,000 points, 3 files (9.6 MiB) and 24 details".
std::string describe(const UploadCounts& counts);

/// Returns a phrase such as `the metric 'loss' in the context 'test'`.
std::string describe(const store::SeriesKey& series);

/// How many metrics and files a verification has found in each condition.
struct VerifiedCounts {
  std::uint64_t present = 0;
  /// These were missing, were sent, and are there now.
  std::uint64_t restored = 0;
  std::uint64_t doubled = 0;
  std::uint64_t unverifiable = 0;
  std::uint64_t missing = 0;
  /// The server has refused these for good, wholly or in part.
  std::uint64_t kept = 0;

  VerifiedCounts& operator+=(const VerifiedCounts& more);
};

/// Returns a phrase such as "metrics and files: 39 all there, 1 still missing".
std::string describe(const VerifiedCounts& counts);

struct Report {
  /// Whether all that was chosen has been acknowledged, now or earlier.
  [[nodiscard]] bool is_complete() const { return left.is_empty() && failures.empty() && !aborted; }
  /// Keeps the first twenty distinct reasons.
  void add_failure(std::string reason);
  /// Adds what an earlier pass over the same experiment achieved.
  void include(const Report& earlier);
  /// Returns the one line for stdout.
  [[nodiscard]] std::string summary() const;
  /// Returns a line for each failure, possible repeat, overlap, note and deferred thing.
  [[nodiscard]] std::vector<std::string> remarks() const;

  /// What messages call the experiment (store/read/labels.hpp).
  std::string label{};
  /// The server's `ServerTraits::name`.
  std::string server{};
  /// Where the experiment is or goes, such as "the project 'lm'". Empty if it could not be read.
  std::string placement{};
  /// The experiment's page, if the server was asked.
  std::string web_address{};
  UploadCounts acknowledged{};
  UploadCounts left{};
  bool is_running = false;
  /// The run has ended for certain, and is not just silent.
  bool has_ended = false;
  /// The experiment belongs to another project or workspace than the one that was asked for.
  bool is_left_out = false;
  /// Another uploader holds one of the experiment's leases.
  bool has_other_uploader = false;
  /// The four counts cover the experiment's whole life. What is repeated may be on the server
  /// twice.
  std::uint64_t repeated_points = 0;
  std::uint64_t repeated_output = 0;
  std::uint64_t overlapping_points = 0;
  std::uint64_t dropped_points = 0;
  /// What a dry run or a verification found of each metric and file.
  std::vector<std::string> diagnostics{};
  VerifiedCounts verified{};
  /// What is not sent now, and need not be.
  std::vector<std::string> deferred{};
  /// What was done otherwise than the user might expect, without being a failure.
  std::vector<std::string> notes{};
  std::vector<std::string> failures{};
  /// Set if the whole upload was aborted.
  std::optional<UploadAborted> aborted{};
};

using OnReport = std::function<void(const Report&)>;

}  // namespace waypost::uploader
