#include "tools/cli/terminal/progress_bar.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include <fmt/format.h>

#include "store/config/settings.hpp"

namespace waypost::cli {
namespace {

/// Estimates the bytes that are sent, so that the bar moves evenly from points to files.
double weight_of(const uploader::UploadCounts& counts) {
  constexpr std::uint64_t point_bytes = 100;
  return static_cast<double>(
      ((counts.points + counts.output + counts.details + counts.files) * point_bytes) +
      counts.file_bytes);
}

}  // namespace

ProgressBar::ProgressBar()
    : is_terminal_(isatty(STDERR_FILENO) != 0 && store::get_env("TERM") != "dumb") {}

void ProgressBar::draw(const std::string& text) const {
  if (!is_terminal_) return;
  winsize window{};
  const bool has_width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  std::cerr << "\r\x1b[K" + text.substr(0, has_width ? window.ws_col - 1U : 79U);
}

void ProgressBar::update(const uploader::UploadCounts& found, const uploader::UploadCounts& done) {
  constexpr double cells = 24;
  total_ += found;
  done_ += done;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_drawing_ || total_.is_empty()) return;
  next_drawing_ = now + std::chrono::milliseconds(100);
  const double share = std::min(1.0, weight_of(done_) / weight_of(total_));
  draw(fmt::format("[{:<24}] {:3.0f}%  {}/{} points, {}/{} files",
                   std::string(static_cast<std::size_t>(share * cells), '#'), share * 100,
                   done_.points, total_.points, done_.files, total_.files));
}

void ProgressBar::erase() const { draw(""); }

}  // namespace waypost::cli
