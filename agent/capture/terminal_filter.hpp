#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include <waypost/error.hpp>

namespace waypost::agent {

/// Follows one stream as a terminal would, to keep only what stays on the screen: no escape
/// sequences, and of a line that is drawn again and again, its last state.
///
/// An ordinary line is given up as soon as it ends, so a kill loses none. Lines are held back only
/// while a progress bar may still return to them. A bar that is redrawn for long is copied out now
/// and then, so that a running job shows its progress.
class WAYPOST_API TerminalFilter {
 public:
  using Clock = std::chrono::steady_clock;

  /// Returns the whole lines that have become final, and any copy of a bar that is due.
  std::string write(std::string_view text, Clock::time_point now = Clock::now());
  /// Returns all the rest.
  std::string finish();

 private:
  enum class Reading : std::uint8_t { text, escape, control, title };

  void read_text(char letter);
  void read_escaped(char letter);
  void obey(char command);
  void clear_line();
  void copy_bar_if_due();
  void end_line();
  void release(std::size_t lines_kept);

  std::deque<std::string> lines_{1};
  std::size_t row_ = 0;
  /// The cursor has gone back, so the next text draws the line anew.
  bool is_at_start_ = true;
  bool has_returned_ = false;
  /// The line was written after a carriage return, as a bar is.
  bool is_redrawn_ = false;
  /// How far up the cursor has lately gone, and how many new lines have come since it did.
  std::size_t reach_ = 0;
  std::size_t lines_since_reach_ = 0;
  Reading reading_ = Reading::text;
  std::size_t argument_ = 0;
  std::string final_;
  Clock::time_point now_;
  /// When the lines that are held were first redrawn, and when they were last copied out.
  std::optional<Clock::time_point> bar_began_;
  Clock::time_point bar_copied_;
};

}  // namespace waypost::agent
