// `waypost-train CONFIG.yaml [name=value ...]`, which `waypost train` becomes.

#include <csignal>
#include <iostream>
#include <string>
#include <vector>

#include "store/text.hpp"
#include "trainer/config.hpp"
#include "trainer/training.hpp"

namespace {

volatile std::sig_atomic_t was_signalled = 0;

void stop_after_this_step_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { was_signalled = 1; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  // A second Ctrl-C does not wait for the checkpoint.
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
  // Training outlives a reader of its output.
  action.sa_handler = SIG_IGN;
  sigaction(SIGPIPE, &action, nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  constexpr int not_done = 1;
  constexpr int wrong_usage = 2;
  int status_of_failure = wrong_usage;
  try {
    if (argc < 2 || argv[1][0] == '-') {
      std::cerr
          << "usage: waypost-train CONFIG.yaml [name=value ...]; see `waypost train --help`\n";
      return wrong_usage;
    }
    const std::vector<std::string> overrides(argv + 2, argv + argc);
    const waypost::trainer::Config config = waypost::trainer::load_config(argv[1], overrides);
    status_of_failure = not_done;
    stop_after_this_step_on_signals();
    return waypost::trainer::train(config, [] { return was_signalled != 0; }) ? 0 : not_done;
  } catch (const std::exception& error) {
    std::cerr << "waypost: " << waypost::store::printable(error.what()) << '\n';
    return status_of_failure;
  }
}
