#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#define WAYPOST_API __attribute__((visibility("default")))

namespace waypost {

/// Sorted by what the caller does next.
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
