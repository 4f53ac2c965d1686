// The one exception type of Waypost's C++ API. Calls that may fail for a reason outside the program
// throw it, except for the logging calls of `Run`, which report their failures as a `Status`.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

/// Exports a declaration from Waypost's shared libraries, which hide everything else.
#define WAYPOST_API __attribute__((visibility("default")))

namespace waypost {

/// Errors are grouped by what the caller should do next.
enum class ErrorKind : std::uint8_t {
  invalid,       ///< Correct the input.
  not_found,     ///< The experiment or file is not there.
  exists,        ///< The key is taken.
  io,            ///< The filesystem failed; trying again may help.
  damaged,       ///< A checksum does not match.
  newer_format,  ///< Upgrade Waypost.
};

/// The message names the operation, its object and, where there is one, the cure.
class WAYPOST_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace waypost
