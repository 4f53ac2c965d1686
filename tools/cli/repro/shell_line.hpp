#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace waypost::cli {

/// One word for a POSIX shell, with any byte that a terminal would obey left to `printf`.
std::string shell_quote_printable(std::string_view text);

/// Stored words, as a line for a shell. A secret that was masked becomes a variable to be set.
class ShellLine {
 public:
  void add(std::string_view word);
  void add(const std::vector<std::string>& words);

  [[nodiscard]] const std::string& text() const { return text_; }
  /// What its user has to know or supply.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

 private:
  std::string text_;
  std::vector<std::string> notes_;
  std::string previous_;
  int secrets_ = 0;
};

}  // namespace waypost::cli
