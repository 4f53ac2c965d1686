#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "store/imports/source/source_log.hpp"

// Where one training ends and another begins, inside a log or between the files of a folder.
namespace waypost::store::imports {

struct SeriesSteps {
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::uint64_t points = 0;
};

/// By a hash of the name and the context.
using StepsBySeries = std::unordered_map<std::uint64_t, SeriesSteps>;

/// Follows the steps of each series through a log. Another training begins where a series goes back
/// to its first step, unless a new epoch explains that, or another series carries on past it.
class RestartFinder {
 public:
  void add(const Row& row);

  /// The rows at which the second and later trainings begin. There are none if they would be so
  /// many that the steps must be counting within an epoch.
  [[nodiscard]] std::vector<std::uint64_t> restarts() const;
  [[nodiscard]] StepsBySeries series() const;
  /// A sentence about the first series that has a step twice. Empty if none has.
  [[nodiscard]] const std::string& repetition() const { return repetition_; }

 private:
  struct Series {
    SeriesSteps steps;
    std::uint64_t last_row = 0;
    double outer_count = 0;
    /// It has gone back while another series carried on.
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

/// How a later file of a folder stands to the training that the earlier ones recorded.
struct Sequel {
  Sequel(const StepsBySeries& earlier, const StepsBySeries& later);

  /// It starts again from the first step, and so is another training.
  bool is_restart = false;
  /// The step from which it does again what the training had done already.
  std::optional<std::int64_t> repeats_from;
};

/// The rows from `first_row` up to `end_row` as a log of their own, with the parameters that come
/// before and among them. `number` counts the trainings of the log from 0.
SourceLog part_of(const SourceLog& log, const std::string& opening, std::size_t number,
                  std::uint64_t first_row, std::uint64_t end_row);

}  // namespace waypost::store::imports
