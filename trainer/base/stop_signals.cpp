// Implements `StopSignals` of <waypost/trainer/world.hpp>. The handler only sets a flag, which the
// training loop polls. Scopes may nest, and the flag is cleared when the outermost one ends.

#include <array>
#include <atomic>
#include <csignal>

#include <waypost/trainer/world.hpp>

namespace waypost {
namespace {

constexpr std::array stopping_signals{SIGTERM, SIGUSR1, SIGINT};

std::atomic<bool> has_stop_come = false;
int stop_scopes = 0;

}  // namespace

struct StopSignals::SavedActions {
  std::array<struct sigaction, stopping_signals.size()> actions{};
};

StopSignals::StopSignals() : saved_(std::make_unique<SavedActions>()) {
  ++stop_scopes;
  for (std::size_t index = 0; index < stopping_signals.size(); ++index) {
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) { has_stop_come = true; };
    action.sa_flags =
        static_cast<int>(SA_RESTART | (stopping_signals[index] == SIGINT ? SA_RESETHAND : 0));
    sigaction(stopping_signals[index], &action, &saved_->actions[index]);
  }
}

StopSignals::~StopSignals() {
  for (std::size_t index = 0; index < stopping_signals.size(); ++index)
    sigaction(stopping_signals[index], &saved_->actions[index], nullptr);
  if (--stop_scopes == 0) has_stop_come = false;
}

bool StopSignals::has_come() { return has_stop_come; }

}  // namespace waypost
