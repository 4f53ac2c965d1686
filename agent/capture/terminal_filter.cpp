#include "agent/capture/terminal_filter.hpp"

#include <algorithm>
#include <utility>

#include "store/base/limits.hpp"
#include "store/base/utf8.hpp"

namespace waypost::agent {
namespace {

constexpr char escape = '\x1B';
constexpr std::size_t screen_rows_max = 200;
constexpr std::chrono::seconds bar_interval_min{10};
constexpr std::chrono::seconds bar_interval_max{300};

}  // namespace

std::string TerminalFilter::write(std::string_view text, Clock::time_point now) {
  now_ = now;
  for (const char character : text) {
    if (state_ == ParserState::text || character == '\n') {
      state_ = ParserState::text;
      read_text(character);
    } else {
      read_escaped(character);
    }
  }
  return std::exchange(output_, {});
}

std::string TerminalFilter::finish() {
  while (!lines_.empty() && lines_.back().find_first_not_of(' ') == std::string::npos) {
    lines_.pop_back();
  }
  release(0);
  return std::exchange(*this, {}).output_;
}

void TerminalFilter::read_text(char character) {
  std::string& line = lines_[row_];
  if (character == '\n') {
    end_line();
  } else if (character == '\r') {
    is_at_start_ = has_returned_ = true;
  } else if (character == escape) {
    state_ = ParserState::escape;
  } else if (character == '\b') {
    if (line.empty()) return;
    copy_bar_if_due();
    line.resize(store::start_of_character(line, line.size() - 1));
  } else if (character == '\t' || static_cast<unsigned char>(character) >= ' ') {
    if (std::exchange(is_at_start_, false)) clear_line();
    is_redrawn_ = is_redrawn_ || has_returned_;
    line += character;
    if (line.size() < store::mebibyte) return;
    // A line without an end is passed on in pieces, so that memory stays bounded.
    release(lines_.size() - row_);
    output_ += std::exchange(lines_.front(), {});
  }
}

void TerminalFilter::read_escaped(char character) {
  if (state_ == ParserState::escape) {
    argument_ = 0;
    if (character == '[') {
      state_ = ParserState::control;
    } else if (character == ']') {
      state_ = ParserState::title;
    } else if (character >= '0' || character < ' ') {
      state_ = ParserState::text;
    }
  } else if (state_ == ParserState::title) {
    if (character == '\a') state_ = ParserState::text;
    if (character == escape) state_ = ParserState::escape;
  } else if (character >= '0' && character <= '9') {
    argument_ =
        std::min(screen_rows_max, (10 * argument_) + static_cast<std::size_t>(character - '0'));
  } else if (character >= '@' || character < ' ') {
    state_ = ParserState::text;
    apply_command(character);
  }
}

// `A` and `F` move the cursor up, `G` moves it to a column, `K` erases in the line, and `J` erases
// below the cursor. Every other command is dropped.
void TerminalFilter::apply_command(char command) {
  if (command == 'A' || command == 'F') {
    const std::size_t rows = std::max<std::size_t>(argument_, 1);
    // Going past the top shows that more lines must be held from now on.
    scrollback_ = std::min(screen_rows_max, std::max(scrollback_ + (rows > row_ ? rows - row_ : 0),
                                                     lines_.size() - 1 - row_ + rows));
    lines_since_cursor_up_ = 0;
    row_ -= std::min(row_, rows);
    is_at_start_ = true;
  } else if (command == 'G' && argument_ <= 1) {
    is_at_start_ = has_returned_ = true;
  } else if (command == 'K' && (argument_ > 0 || is_at_start_)) {
    clear_line();
  } else if (command == 'J' && argument_ == 0) {
    if (is_at_start_) clear_line();
    lines_.resize(row_ + 1);
  }
}

void TerminalFilter::clear_line() {
  if (!lines_[row_].empty()) copy_bar_if_due();
  lines_[row_].clear();
}

// This runs just before a line is redrawn. The line is whole then, so no secret is cut in two.
void TerminalFilter::copy_bar_if_due() {
  if (!bar_began_) bar_began_ = bar_copied_ = now_;
  const Clock::duration interval =
      std::clamp<Clock::duration>((now_ - *bar_began_) / 10, bar_interval_min, bar_interval_max);
  if (now_ - bar_copied_ < interval) return;
  bar_copied_ = now_;
  for (const std::string& line : lines_) {
    if (line.find_first_not_of(' ') != std::string::npos) output_.append(line).push_back('\n');
  }
}

void TerminalFilter::end_line() {
  const bool was_bar = std::exchange(is_redrawn_, false);
  is_at_start_ = true;
  has_returned_ = false;
  if (++row_ < lines_.size()) return;
  lines_.emplace_back();
  if (scrollback_ == 0) bar_began_.reset();
  if (++lines_since_cursor_up_ > 2 * scrollback_) scrollback_ = 0;
  release(1 + std::max<std::size_t>(scrollback_, was_bar ? 1 : 0));
}

void TerminalFilter::release(std::size_t lines_kept) {
  for (; lines_.size() > lines_kept; lines_.pop_front()) {
    output_.append(lines_.front()).push_back('\n');
    row_ -= std::min<std::size_t>(row_, 1);
    bar_began_.reset();
  }
}

}  // namespace waypost::agent
