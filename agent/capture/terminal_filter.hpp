// Reduces a program's console output to what would stay on a terminal's screen, so that a progress
// bar does not fill the store. Output passes through this filter and through output_masker.hpp,
// which removes secrets, before it is stored.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include <waypost/error.hpp>

namespace waypost::agent {

/// Follows one stream as a terminal would. It drops escape sequences, and keeps only the last state
/// of a line that is drawn again and again. One thread at a time may use it.
///
/// An ordinary line is returned as soon as it ends, so a kill loses none. Lines are held back only
/// while a progress bar may still return to them. A bar that is redrawn for long is copied out now
/// and then, so that a running job shows its progress.
class WAYPOST_API TerminalFilter {
 public:
  using Clock = std::chrono::steady_clock;

  /// Takes the next piece of the stream, which may end anywhere. Returns the lines that have become
  /// final, and any copy of a bar that is due.
  std::string write(std::string_view text, Clock::time_point now = Clock::now());
  /// Returns the lines that are still held, and resets the filter.
  std::string finish();

 private:
  /// What the next byte belongs to: text, the start of an escape sequence, a control sequence (`ESC
  /// [`), or a command such as a window's title (`ESC ]`).
  enum class ParserState : std::uint8_t { text, escape, control, title };

  void read_text(char character);
  void read_escaped(char character);
  void apply_command(char command);
  void clear_line();
  void copy_bar_if_due();
  void end_line();
  /// Moves all but the last `lines_kept` lines to the output.
  void release(std::size_t lines_kept);

  /// The lines that may still change. The cursor is in `lines_[row_]`.
  std::deque<std::string> lines_{1};
  std::size_t row_ = 0;
  /// The cursor is in the first column, so the next text draws the line anew.
  bool is_at_start_ = true;
  /// A carriage return has come since the last line end.
  bool has_returned_ = false;
  /// The line was written after a carriage return, as a bar is.
  bool is_redrawn_ = false;
  /// How many lines up the cursor has lately gone, and how many new lines have come since it did.
  std::size_t scrollback_ = 0;
  std::size_t lines_since_cursor_up_ = 0;
  ParserState state_ = ParserState::text;
  /// The number in the control sequence that is being read.
  std::size_t argument_ = 0;
  /// The output that the current call will return.
  std::string output_;
  Clock::time_point now_;
  /// When the lines that are held were first redrawn, and when they were last copied out.
  std::optional<Clock::time_point> bar_began_;
  Clock::time_point bar_copied_;
};

}  // namespace waypost::agent
