// Tells from a run's losses whether its training has diverged. A run asks before it prunes a sound
// checkpoint, and readers ask for an experiment's health.
#pragma once

#include <functional>
#include <string>

#include "store/read/experiment.hpp"

namespace waypost::store {

/// Whether a loss that has never had a finite value counts as diverged. It may also be one that the
/// program logs without using it.
enum class NeverFinite : std::uint8_t { is_sound, is_diverged };

/// Returns the name of a loss of this rank that has diverged, or an empty string. A loss has
/// diverged if its last value is not finite, or is over a million times its lowest. Only those
/// count whose last value is from an attempt for which `counts` holds. Where a run logs a main
/// loss, such as `train/loss`, only that one counts.
std::string diverged_loss(const Experiment& experiment, int rank,
                          const std::function<bool(const Attempt&)>& counts,
                          NeverFinite never_finite);

}  // namespace waypost::store
