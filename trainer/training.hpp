#pragma once

#include <functional>

#include "trainer/config.hpp"

namespace waypost::trainer {

/// Trains as the config says, from the experiment's last checkpoint if it has one. Once
/// `must_stop()`, it saves a checkpoint and ends as `preempted`. Returns whether it finished, with
/// everything stored. What it throws ends the run as `failed`.
bool train(const Config& config, const std::function<bool()>& must_stop);

}  // namespace waypost::trainer
