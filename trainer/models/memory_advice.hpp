// Tells a user whose GPU has run out of memory which settings would fit, by memory_estimate.hpp.
#pragma once

#include <string>

#include "trainer/models/memory_estimate.hpp"

namespace waypost::trainer {

/// Returns the end of a message about a plan that did not fit. It changes the settings that keep
/// the results first, and stops as soon as the estimate is well below both the card's and its own.
std::string advise_on_memory(const ModelConfig& config, MemoryPlan plan);

}  // namespace waypost::trainer
