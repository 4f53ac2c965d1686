#include "agent/capture/terminal_filter.hpp"

#include <algorithm>
#include <utility>

#include "store/base/limits.hpp"

namespace waypost::agent {
namespace {

constexpr char escape = '\x1B';
constexpr std::size_t screen_rows_max = 200;
constexpr std::chrono::seconds bar_interval_min{10};
constexpr std::chrono::seconds bar_interval_max{300};

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

}  // namespace

std::string TerminalFilter::write(std::string_view text, Clock::time_point now) {
  now_ = now;
  for (const char letter : text) {
    if (reading_ == Reading::text || letter == '\n') {
      reading_ = Reading::text;
      read_text(letter);
    } else {
      read_escaped(letter);
    }
  }
  return std::exchange(final_, {});
}

std::string TerminalFilter::finish() {
  while (!lines_.empty() && lines_.back().find_first_not_of(' ') == std::string::npos) {
    lines_.pop_back();
  }
  release(0);
  return std::exchange(*this, {}).final_;
}

void TerminalFilter::read_text(char letter) {
  std::string& line = lines_[row_];
  if (letter == '\n') {
    end_line();
  } else if (letter == '\r') {
    is_at_start_ = has_returned_ = true;
  } else if (letter == escape) {
    reading_ = Reading::escape;
  } else if (letter == '\b') {
    if (!line.empty()) copy_bar_if_due();
    while (!line.empty() && continues_character(line.back())) line.pop_back();
    if (!line.empty()) line.pop_back();
  } else if (letter == '\t' || static_cast<unsigned char>(letter) >= ' ') {
    if (std::exchange(is_at_start_, false)) clear_line();
    is_redrawn_ = is_redrawn_ || has_returned_;
    line += letter;
    if (line.size() < store::mebibyte) return;
    release(lines_.size() - row_);
    final_ += std::exchange(lines_.front(), {});
  }
}

void TerminalFilter::read_escaped(char letter) {
  if (reading_ == Reading::escape) {
    argument_ = 0;
    if (letter == '[') {
      reading_ = Reading::control;
    } else if (letter == ']') {
      reading_ = Reading::title;
    } else if (letter >= '0' || letter < ' ') {
      reading_ = Reading::text;
    }
  } else if (reading_ == Reading::title) {
    if (letter == '\a') reading_ = Reading::text;
    if (letter == escape) reading_ = Reading::escape;
  } else if (letter >= '0' && letter <= '9') {
    argument_ =
        std::min(screen_rows_max, (10 * argument_) + static_cast<std::size_t>(letter - '0'));
  } else if (letter >= '@' || letter < ' ') {
    reading_ = Reading::text;
    obey(letter);
  }
}

void TerminalFilter::obey(char command) {
  if (command == 'A' || command == 'F') {
    const std::size_t rows = std::max<std::size_t>(argument_, 1);
    // Going past the top shows that more lines must be held from now on.
    reach_ = std::min(screen_rows_max, std::max(reach_ + (rows > row_ ? rows - row_ : 0),
                                                lines_.size() - 1 - row_ + rows));
    lines_since_reach_ = 0;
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

/// It is called just before a line is redrawn, when the line is whole and so no secret is cut.
void TerminalFilter::copy_bar_if_due() {
  if (!bar_began_) bar_began_ = bar_copied_ = now_;
  const Clock::duration interval =
      std::clamp<Clock::duration>((now_ - *bar_began_) / 10, bar_interval_min, bar_interval_max);
  if (now_ - bar_copied_ < interval) return;
  bar_copied_ = now_;
  for (const std::string& line : lines_) {
    if (line.find_first_not_of(' ') != std::string::npos) final_.append(line).push_back('\n');
  }
}

void TerminalFilter::end_line() {
  const bool was_bar = std::exchange(is_redrawn_, false);
  is_at_start_ = true;
  has_returned_ = false;
  if (++row_ < lines_.size()) return;
  lines_.emplace_back();
  if (reach_ == 0) bar_began_.reset();
  if (++lines_since_reach_ > 2 * reach_) reach_ = 0;
  release(1 + std::max<std::size_t>(reach_, was_bar ? 1 : 0));
}

void TerminalFilter::release(std::size_t lines_kept) {
  for (; lines_.size() > lines_kept; lines_.pop_front()) {
    final_.append(lines_.front()).push_back('\n');
    row_ -= std::min<std::size_t>(row_, 1);
    bar_began_.reset();
  }
}

}  // namespace waypost::agent
