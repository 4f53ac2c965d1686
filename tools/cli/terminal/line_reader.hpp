#pragma once

#include <optional>
#include <string>

namespace waypost::cli {

/// Gives the lines of stdin as they arrive. A byte-order mark, UTF-16 and any line ends are fine.
/// SIGINT and SIGTERM end the input.
class LineReader {
 public:
  LineReader();

  /// Empty at the end. Throws `invalid` for a line of more than 4 MiB, and then goes on after it.
  std::optional<std::string> next();

  /// Of the last line, from 1.
  [[nodiscard]] std::size_t number() const { return number_; }
  [[nodiscard]] static bool was_signalled();

 private:
  /// Returns false at the end.
  bool read_more();
  void decode_start();

  std::string buffer_;
  std::size_t start_ = 0;
  std::size_t number_ = 0;
  bool has_ended_ = false;
  bool follows_return_ = false;
};

}  // namespace waypost::cli
