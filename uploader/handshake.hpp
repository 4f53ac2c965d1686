#pragma once

#include "uploader/pass.hpp"

namespace waypost::uploader {

/// The ledger's item for how the experiment came to be on Comet.
inline constexpr const char* registration_item = "registration";
inline constexpr const char* registered_by_us = "created";
inline constexpr const char* registered_by_another = "joined";

/// Registers the experiment on Comet or joins it there, as its start mode says, and leaves this
/// ledger's marker. `look_up` is Comet's answer about the key. Returns whether it was registered
/// just now. Throws `Halt`, or `Error` if Comet or the mode refuses.
Task<bool> shake_hands(const Pass& pass, const Answer& look_up, bool offline);

}  // namespace waypost::uploader
