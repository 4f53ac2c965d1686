// Paces the polling for something that a server shows only a while after it has accepted it. This
// is not a retry of a failed request; those are in retry_rules.hpp.
#pragma once

#include <algorithm>

#include "uploader/net/network.hpp"

namespace waypost::uploader {

class PollBackoff {
 public:
  PollBackoff(Network& network, Duration timeout) : network_(&network), timeout_(timeout) {
    renew();
  }

  /// Ask this before a poll. If it is true, that poll is the last.
  [[nodiscard]] bool is_over() const { return network_->now() >= deadline_; }
  /// Starts the timeout anew, as after progress.
  void renew() { deadline_ = network_->now() + timeout_; }

  /// Each pause is twice the one before, up to 4 s, and ends at the deadline at the latest.
  [[nodiscard]] Sleep pause() {
    pause_ = std::min<Duration>(2 * pause_, std::chrono::seconds(4));
    return {*network_, std::clamp(deadline_ - network_->now(), Duration(0), pause_)};
  }

 private:
  Network* network_;
  Duration timeout_;
  Duration deadline_{0};
  Duration pause_{125};
};

}  // namespace waypost::uploader
