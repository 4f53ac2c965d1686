// Quotes stored arguments for a command that the user will paste into a shell. The arguments may
// come from a stranger's bundle, so they must neither run anything nor drive the terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace waypost::cli {

/// Quotes text as one argument for a POSIX shell. A byte that a terminal would obey is written as a
/// call of `printf`.
std::string shell_quote_printable(std::string_view text);

/// Builds a command line from stored arguments. A secret that was masked becomes a variable,
/// `SECRET_1` and so on, without which the shell refuses the command.
class ShellLine {
 public:
  void add(std::string_view word);
  void add(const std::vector<std::string>& arguments);

  [[nodiscard]] const std::string& text() const { return text_; }
  /// Returns what the user has to know or supply before running the line.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

 private:
  std::string text_;
  std::vector<std::string> notes_;
  std::string previous_;
  int secrets_ = 0;
};

}  // namespace waypost::cli
