#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace waypost::cli {

/// The metrics of one logging call, as a shell gave them.
struct LogLine {
  /// Takes an object such as `{"step":1,"loss":0.5}`. `step`, `epoch` and `context` place the
  /// others, nested names are joined with `/`, and null is left out. Throws `invalid` if the line
  /// cannot be placed.
  void read_json(std::string_view text);

  std::optional<std::int64_t> step;
  std::optional<double> epoch;
  std::string context;
  std::vector<std::pair<std::string, double>> metrics{};
  /// The names whose values are not numbers.
  std::vector<std::string> refused{};
};

}  // namespace waypost::cli
