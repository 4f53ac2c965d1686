#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/read/history.hpp"
#include "uploader/net/client.hpp"

namespace waypost::uploader {

struct UploadCounts {
  std::uint64_t points = 0;
  std::uint64_t files = 0;
  std::uint64_t file_bytes = 0;
  /// Pieces of console output.
  std::uint64_t output = 0;
  /// Parameters, tags, the name, the state and the like.
  std::uint64_t details = 0;

  [[nodiscard]] bool is_empty() const { return points + files + output + details == 0; }
  bool operator==(const UploadCounts&) const = default;
  UploadCounts& operator+=(const UploadCounts& more);
};

/// Such as "2,000 points, 3 files (9.6 MiB) and 24 details".
std::string describe(const UploadCounts& amount);

/// Such as `the metric 'loss' in the context 'test'`.
std::string describe(const store::SeriesKey& series);

/// What became of one experiment.
struct Report {
  /// All that was chosen has been acknowledged, now or earlier.
  [[nodiscard]] bool is_complete() const { return left.is_empty() && failures.empty() && !halt; }
  void add_failure(std::string reason);
  /// Adds what an earlier pass over the same experiment achieved.
  void include(const Report& earlier);
  [[nodiscard]] std::string summary() const;
  /// Failures, possible repeats, overlaps, notes and what was held back: a line for each.
  [[nodiscard]] std::vector<std::string> remarks() const;

  std::string key{};
  /// Where the experiment is or goes, such as "the project 'lm'". Empty if it could not be read.
  std::string placement{};
  /// The experiment's page, if the server was asked.
  std::string web_address{};
  UploadCounts acknowledged{};
  UploadCounts left{};
  bool is_running = false;
  /// For certain, and not just by its silence.
  bool has_ended = false;
  /// It is of another project or workspace than the one that was asked for.
  bool is_left_out = false;
  /// Another uploader has it.
  bool is_anothers = false;
  /// These four are of the experiment's whole life. The first two may be on Comet twice.
  std::uint64_t repeated_points = 0;
  std::uint64_t repeated_output = 0;
  std::uint64_t overlapping_points = 0;
  std::uint64_t dropped_points = 0;
  /// What a survey or a verification found of each metric and file.
  std::vector<std::string> diagnostics{};
  std::vector<std::string> held_back{};
  /// What was done otherwise than the user might expect, without being a failure.
  std::vector<std::string> notes{};
  std::vector<std::string> failures{};
  std::optional<UploadAborted> halt{};
};

using OnReport = std::function<void(const Report&)>;

}  // namespace waypost::uploader
