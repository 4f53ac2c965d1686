// Finds where one training ends and another begins, going by the steps. `RestartFinder` looks
// inside one log, `Continuation` compares the event files of one folder, and `part_of` presents
// each training as a log of its own. The importer makes an experiment of each.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// The first and last step of one series, and its number of points.
struct SeriesSteps {
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::uint64_t points = 0;
};

/// The key is a hash of the series' name and context.
using StepsBySeries = std::unordered_map<std::uint64_t, SeriesSteps>;

/// Follows the steps of each series through a log. Another training begins where a series returns
/// to its first step, unless a new epoch explains that, or another series carries on across it.
class RestartFinder {
 public:
  void add(const Row& row);

  /// Returns the indexes of the rows at which the second and later trainings begin. Returns none if
  /// there are 50 or more, since the steps must then be counting within an epoch.
  [[nodiscard]] std::vector<std::uint64_t> restarts() const;
  [[nodiscard]] StepsBySeries series() const;
  /// Returns a message about the first series whose steps went back, or empty text if none did.
  [[nodiscard]] const std::string& repetition() const { return repetition_; }

 private:
  struct Series {
    SeriesSteps steps;
    std::uint64_t last_row = 0;
    double outer_count = 0;
    /// The series went back while another carried on, so its returns are not restarts.
    bool is_periodic = false;
  };
  struct Restart {
    std::uint64_t row = 0;
    std::uint64_t series = 0;
  };

  void add_point(const Row& row, std::string_view name, std::uint64_t id);

  std::uint64_t rows_ = 0;
  std::unordered_map<std::uint64_t, Series> series_;
  std::vector<Restart> restarts_;
  std::string repetition_;
};

/// How a later event file relates to the training that the earlier files of its folder recorded.
struct Continuation {
  Continuation(const StepsBySeries& earlier, const StepsBySeries& later);

  /// The later file starts again from the first step, and so is another training.
  bool is_restart = false;
  /// The step from which the later file repeats the earlier ones, if it resumed from a checkpoint.
  std::optional<std::int64_t> repeats_from;
};

/// Returns the rows from `first_row` up to `end_row` as a log of their own, with the parameters
/// that directly precede them or lie among them. `prefix_hash` is the whole log's, and `number`
/// counts its trainings from 0. The part's replay returns no diagnostics; the whole log's has them.
SourceLog part_of(const SourceLog& log, const std::string& prefix_hash, std::size_t number,
                  std::uint64_t first_row, std::uint64_t end_row);

}  // namespace waypost::store::imports
