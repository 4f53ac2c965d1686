#pragma once

#include <exception>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <string>

#include <waypost/error.hpp>
#include <waypost/options.hpp>

#include "store/base/text.hpp"

namespace waypost::trainer {

/// Any exception as an `Error` of one line: LibTorch's messages go on with a stack trace.
inline Error as_error(const std::exception& thrown) {
  if (const auto* const error = dynamic_cast<const Error*>(&thrown)) return *error;
  const std::string_view text = thrown.what();
  if (text == "map::at")
    return {ErrorKind::invalid,
            "a name was not found (map::at); check those of the batch's tensors"};
  return {ErrorKind::invalid, std::string(text.substr(0, text.find('\n')))};
}

/// A line for the user, where the run's own lines go.
inline void print_message(const Options& tracking, const std::string& line) {
  if (tracking.on_message) {
    tracking.on_message(line);
  } else {
    std::cerr << store::escape_controls(line) + "\n";
  }
}

inline std::string with_decimals(double number, int decimals = 4) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << number;
  return text.str();
}

}  // namespace waypost::trainer
