#pragma once

#include <algorithm>

#include "uploader/net/network.hpp"

namespace waypost::uploader {

/// Times the looks for something that Comet shows only a while after it has taken it.
class PollBackoff {
 public:
  PollBackoff(Network& network, Duration length) : network_(&network), length_(length) { renew(); }

  /// Asked before a look: whether it is the last.
  [[nodiscard]] bool is_over() const { return network_->now() >= deadline_; }
  void renew() { deadline_ = network_->now() + length_; }

  /// Each is longer than the one before.
  [[nodiscard]] Sleep pause() {
    pause_ = std::min<Duration>(2 * pause_, std::chrono::seconds(4));
    return {*network_, std::clamp(deadline_ - network_->now(), Duration(0), pause_)};
  }

 private:
  Network* network_;
  Duration length_;
  Duration deadline_{0};
  Duration pause_{125};
};

}  // namespace waypost::uploader
