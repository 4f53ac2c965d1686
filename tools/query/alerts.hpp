// What `waypost alerts` reports about an experiment: a bad end, bad health, and the run's own
// alerts.
#pragma once

#include <string>
#include <vector>

#include "store/index/summary.hpp"

namespace waypost::query {

struct Alert {
  /// It is the same whenever and wherever the same event is seen.
  std::string id;
  /// A state, a health, or `user`.
  std::string kind;
  std::string title;
  std::string text;
  std::int64_t time_ms = 0;
};

/// Returns the run's own alerts in their order, and then those of its present health and state.
std::vector<Alert> alerts_of(const store::Summary& summary);

/// Returns the object that `--json` prints and that `--exec` gets.
Json to_json(const Alert& alert, const store::Summary& summary);

}  // namespace waypost::query
