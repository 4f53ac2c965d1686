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

#include "agent/os/spawning.hpp"
#include "store/base/files.hpp"
#include "store/base/limits.hpp"

namespace waypost::cli {

OutputTee::OutputTee(int destination, std::function<void(std::string_view)> record)
    : destination_(destination), record_(std::move(record)) {
  if (isatty(destination) == 1 && open_terminal()) return;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) store::throw_system_error("create", "a pipe");
  parent_fd_ = ends[0];
  child_fd_ = ends[1];
}

OutputTee::~OutputTee() {
  has_child_exited_ = true;
  if (thread_.joinable()) thread_.join();
  if (child_fd_ >= 0) close(child_fd_);
  if (parent_fd_ >= 0) close(parent_fd_);
}

bool OutputTee::open_terminal() {
  const int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  std::array<char, 64> name{};
  if (unlockpt(master) == 0 && ptsname_r(master, name.data(), name.size()) == 0) {
    child_fd_ = ::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC);
  }
  termios modes{};
  if (tcgetattr(child_fd_, &modes) != 0) {
    close(master);
    return false;
  }
  modes.c_oflag &= ~static_cast<tcflag_t>(OPOST);  // The real terminal translates line ends.
  tcsetattr(child_fd_, TCSANOW, &modes);
  parent_fd_ = master;
  copy_window_size();
  return true;
}

void OutputTee::copy_window_size() const {
  winsize size{};
  if (ioctl(destination_, TIOCGWINSZ, &size) == 0) ioctl(parent_fd_, TIOCSWINSZ, &size);
}

void OutputTee::start() {
  close(std::exchange(child_fd_, -1));
  thread_ = std::thread([this] { copy_output(); });
}

bool OutputTee::forward(std::string_view bytes) const {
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

void OutputTee::copy_output() {
  std::string block(64 * store::kibibyte, '\0');
  // What the child wrote before it exited fits in the largest pipe, 1 MiB. Anything beyond these
  // limits comes from a process that it left behind.
  for (std::size_t drained_bytes = 0, drain_rounds = 0;
       drained_bytes <= store::mebibyte && drain_rounds < 300;) {
    const bool is_draining = has_child_exited_;
    pollfd waiting{.fd = parent_fd_, .events = POLLIN, .revents = 0};
    if (poll(&waiting, 1, 20) <= 0) {
      if (is_draining) break;
      continue;
    }
    const ssize_t got = TEMP_FAILURE_RETRY(read(parent_fd_, block.data(), block.size()));
    if (got <= 0) return;
    const std::string_view bytes(block.data(), static_cast<std::size_t>(got));
    record_(bytes);
    if (!forward(bytes)) {
      close(parent_fd_.exchange(-1));  // The child must get the broken pipe too.
      return;
    }
    drained_bytes += is_draining ? bytes.size() : 0;
    drain_rounds += is_draining ? 1 : 0;
  }
  pid_t cat = -1;
  agent::spawn({"cat"}, agent::environment_with({}), {parent_fd_, destination_, -1}, cat,
               agent::SignalDelivery::same_group);
}

}  // namespace waypost::cli
