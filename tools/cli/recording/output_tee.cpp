#include "tools/cli/recording/output_tee.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <utility>

#include "store/base/files.hpp"
#include "store/base/limits.hpp"
#include "tools/cli/recording/child.hpp"

namespace waypost::cli {

OutputTee::OutputTee(int destination, std::function<void(std::string_view)> record)
    : destination_(destination), record_(std::move(record)) {
  if (isatty(destination) == 1 && open_terminal()) return;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) store::throw_system_error("create", "a pipe");
  exit_ = ends[0];
  entrance_ = ends[1];
}

OutputTee::~OutputTee() {
  has_child_left_ = true;
  if (thread_.joinable()) thread_.join();
  if (entrance_ >= 0) close(entrance_);
  if (exit_ >= 0) close(exit_);
}

bool OutputTee::open_terminal() {
  const int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  std::array<char, 64> name{};
  if (unlockpt(master) == 0 && ptsname_r(master, name.data(), name.size()) == 0) {
    entrance_ = ::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC);
  }
  termios modes{};
  if (tcgetattr(entrance_, &modes) != 0) {
    close(master);
    return false;
  }
  modes.c_oflag &= ~static_cast<tcflag_t>(OPOST);  // The real terminal will do that.
  tcsetattr(entrance_, TCSANOW, &modes);
  exit_ = master;
  copy_window_size();
  return true;
}

void OutputTee::copy_window_size() const {
  winsize size{};
  if (ioctl(destination_, TIOCGWINSZ, &size) == 0) ioctl(exit_, TIOCSWINSZ, &size);
}

void OutputTee::start() {
  close(std::exchange(entrance_, -1));
  thread_ = std::thread([this] { carry(); });
}

/// Returns false if the reader has gone. A full disk is no reason to stop the program.
bool OutputTee::pass_on(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = write(destination_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd waiting{.fd = destination_, .events = POLLOUT, .revents = 0};
      poll(&waiting, 1, -1);
    } else if (errno != EINTR) {
      return errno != EPIPE;
    }
  }
  return true;
}

void OutputTee::carry() {
  std::string block(64 * store::kibibyte, '\0');
  // What the child wrote before it left fits in the largest pipe.
  for (std::size_t bytes_since = 0, rounds_since = 0;
       bytes_since <= store::mebibyte && rounds_since < 300;) {
    const bool is_last_chance = has_child_left_;
    pollfd waiting{.fd = exit_, .events = POLLIN, .revents = 0};
    if (poll(&waiting, 1, 20) <= 0) {
      if (is_last_chance) break;
      continue;
    }
    const ssize_t got = TEMP_FAILURE_RETRY(read(exit_, block.data(), block.size()));
    if (got <= 0) return;
    const std::string_view bytes(block.data(), static_cast<std::size_t>(got));
    record_(bytes);
    if (!pass_on(bytes)) {
      close(exit_.exchange(-1));  // The child is to meet the broken pipe as it would without us.
      return;
    }
    bytes_since += is_last_chance ? bytes.size() : 0;
    rounds_since += is_last_chance ? 1 : 0;
  }
  start_cat(exit_, destination_, false);
}

}  // namespace waypost::cli
