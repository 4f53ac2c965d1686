#include "tools/cli/terminal/output.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <iostream>

#include "store/base/files.hpp"
#include "store/base/text.hpp"

namespace waypost::cli {
namespace {

bool has_no_reader = false;

void note_output_failure() {
  if (errno != EPIPE) store::throw_system_error("write to", "stdout");
  has_no_reader = true;
}

}  // namespace

void print(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size()) note_output_failure();
}

void flush_output() {
  if (std::fflush(stdout) != 0) note_output_failure();
}

void print_line(std::string_view line) { print(store::escape_controls(line) + "\n"); }

void print_error(std::string_view line) noexcept {
  try {
    std::cerr << "waypost: " + store::escape_controls(line) + "\n";
  } catch (const std::exception&) {
    return;  // There is nowhere left to report it.
  }
}

bool is_output_closed() { return has_no_reader; }

bool wait_unless_output_closed() {
  flush_output();
  pollfd output{.fd = STDOUT_FILENO, .events = 0, .revents = 0};
  return !has_no_reader && poll(&output, 1, 500) <= 0;
}

}  // namespace waypost::cli
