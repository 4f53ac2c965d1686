#include "tools/cli/terminal/line_reader.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "store/base/files.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::cli {
namespace {

volatile std::sig_atomic_t has_signal = 0;

}  // namespace

LineReader::LineReader() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { has_signal = 1; };
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

bool LineReader::was_signalled() { return has_signal != 0; }

bool LineReader::read_more() {
  std::array<char, 64 * store::kibibyte> block;
  while (!has_ended_ && !was_signalled()) {
    // The timeout is for a signal that comes just before the call.
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
    if (poll(&input, 1, 200) <= 0) continue;
    const ssize_t got = read(STDIN_FILENO, block.data(), block.size());
    if (got < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    has_ended_ = got <= 0;
    if (got < 0) store::throw_system_error("read", "stdin");
    buffer_.append(block.data(), static_cast<std::size_t>(got));
    return got > 0;
  }
  return false;
}

void LineReader::decode_start() {
  while (buffer_.size() < 3 && read_more()) {
  }
  // UTF-16 comes from a saved file, not from a running program, so all of it is there.
  const bool is_utf16 = buffer_.starts_with("\xFF\xFE") || buffer_.starts_with("\xFE\xFF");
  while (is_utf16 && read_more()) {
  }
  buffer_ = store::decode_text_file(std::move(buffer_));
}

std::optional<std::string> LineReader::next() {
  if (number_++ == 0) decode_start();
  bool is_too_long = false;
  std::size_t end = start_;
  for (;;) {
    if (start_ < buffer_.size() && std::exchange(follows_return_, false) &&
        buffer_[start_] == '\n') {
      end = ++start_;
    }
    end = std::min(buffer_.find_first_of("\r\n", end), buffer_.size());
    is_too_long = is_too_long || end - start_ > store::record_bytes_max;
    if (end < buffer_.size()) break;
    buffer_.erase(0, is_too_long ? end : start_);
    start_ = 0;
    end = buffer_.size();
    if (read_more()) continue;
    if ((buffer_.empty() && !is_too_long) || was_signalled()) return std::nullopt;
    buffer_ += '\n';
  }
  const std::size_t first = std::exchange(start_, end + 1);
  follows_return_ = buffer_[end] == '\r';
  if (is_too_long)
    throw Error(ErrorKind::invalid, "it is longer than the limit of 4 MiB; split it");
  return buffer_.substr(first, end - first);
}

}  // namespace waypost::cli
