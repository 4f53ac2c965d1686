#include "tools/cli/terminal/standard_input.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "store/base/files.hpp"

namespace waypost::cli {
namespace {

volatile std::sig_atomic_t has_signal = 0;

}  // namespace

void end_input_on_signal() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { has_signal = 1; };
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

bool was_input_interrupted() { return has_signal != 0; }

std::size_t read_stdin(char* into, std::size_t count) {
  while (!was_input_interrupted()) {
    // The timeout is for a signal that comes just before the call.
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
    if (poll(&input, 1, 200) <= 0) continue;
    const ssize_t got = read(STDIN_FILENO, into, count);
    if (got >= 0) return static_cast<std::size_t>(got);
    if (errno != EINTR && errno != EAGAIN) store::throw_system_error("read", "stdin");
  }
  return 0;
}

}  // namespace waypost::cli
