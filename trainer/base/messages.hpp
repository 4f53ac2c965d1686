// Helpers for what the trainer tells its user: errors, lines of text and numbers. The progress line
// is in loop/progress.hpp.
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

/// Throws `invalid` unless `condition` holds. The parts of the message are joined only then. This
/// is for bad input; the trainer's own invariants use `WAYPOST_CHECK`.
template <typename... Parts>
void require(bool condition, const Parts&... message) {
  if (!condition) throw Error(ErrorKind::invalid, concat(message...));
}

/// The start of the message for a GPU's lack of memory, by which a recipe knows it from any rank.
inline constexpr std::string_view gpu_memory_fault = "the GPU is out of memory";

/// Converts any exception to an `Error` of one line. LibTorch's messages continue with a stack
/// trace, which is dropped.
inline Error as_error(const std::exception& thrown) {
  if (const auto* const error = dynamic_cast<const Error*>(&thrown)) return *error;
  const std::string_view text = thrown.what();
  if (text.find("DefaultCPUAllocator") != std::string_view::npos)
    return {ErrorKind::invalid,
            "there is no memory for a tensor; lower batch_size or model.context"};
  for (const char* const sign :
       {"CUDA out of memory", "CUDA error: out of memory", "CUDA: out of memory",
        "failure 'out of memory'", "failure 2 'out of memory'", "CUBLAS_STATUS_ALLOC_FAILED"}) {
    if (text.find(sign) == std::string_view::npos) continue;
    return {ErrorKind::invalid,
            concat(gpu_memory_fault,
                   "; lower batch_size and raise accumulation, set precision=bf16, or use more "
                   "GPUs with optimizer.shard=true")};
  }
  if (text == "map::at")
    return {ErrorKind::invalid,
            "a name was not found (map::at); check those of the batch's tensors"};
  return {ErrorKind::invalid, std::string(text.substr(0, text.find('\n')))};
}

/// Converts the exception that is being handled, which may be of any type.
inline Error current_error() {
  try {
    throw;
  } catch (const std::exception& thrown) {
    return as_error(thrown);
  } catch (...) {
    return {ErrorKind::invalid, "the program threw something that is not a std::exception"};
  }
}

/// Sends a line to where the run's own messages go: `tracking.on_message`, or else stderr.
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
