// The small value types that the public API shares with the store: start modes, roles, states, and
// the metrics of a logging call. <waypost/waypost.hpp> includes this file.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace waypost {

/// What `start` does with a key: `create` fails if the experiment exists, `get` fails if it does
/// not, and `get_or_create` accepts both.
enum class Mode : std::uint8_t { get_or_create, create, get };

/// What a process does for an experiment. An evaluator neither rewinds nor is rewound, and its end
/// does not end the training.
enum class Role : std::uint8_t { training, evaluator };

/// The state of an experiment or of one attempt. No run records `dead`: a reader concludes it when
/// there is no end record, and either proof of death or ten minutes of silence. `unknown` is for a
/// run that has ended, and of which Waypost cannot tell whether its training was cut short.
enum class State : std::uint8_t { running, finished, failed, preempted, dead, unknown };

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
  /// A group such as "train" or "validate". Empty means none.
  std::string_view context{};
  /// Set this for a series that counts from 0 again in every launch. Its points never replace
  /// earlier ones, and are never replaced or rewound.
  bool steps_restart = false;
};

/// The numbers of one series, in the order of their steps. Both vectors have the same length.
struct Curve {
  std::vector<std::int64_t> steps;
  std::vector<double> values;
};

}  // namespace waypost
