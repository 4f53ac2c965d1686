#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace waypost {

/// What `start` does about a key that the store has, or lacks.
enum class Mode : std::uint8_t { get_or_create, create, get };

/// An evaluator neither rewinds nor is rewound, and its end does not end the training.
enum class Role : std::uint8_t { training, evaluator };

/// `dead` is a reader's judgement: no end record, and proof of death or ten minutes of silence.
enum class State : std::uint8_t { running, finished, failed, preempted, dead };

/// One named value. The name is borrowed until the logging call returns.
struct Metric {
  template <std::convertible_to<double> Number>
  Metric(std::string_view metric_name, Number number)
      : name(metric_name), value(static_cast<double>(number)) {}

  std::string_view name;
  double value;
};

/// Where the metrics of one logging call belong.
struct Position {
  std::optional<std::int64_t> step{};
  std::optional<double> epoch{};
  /// Such as "train" or "validate". Empty means none.
  std::string_view context{};
  /// For series that count from 0 again in every launch: these points never replace earlier ones,
  /// and are never replaced or rewound.
  bool steps_restart = false;
};

/// The numbers of one series, in the order of their steps.
struct Curve {
  std::vector<std::int64_t> steps;
  std::vector<double> values;
};

}  // namespace waypost
