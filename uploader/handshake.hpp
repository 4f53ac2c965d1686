#pragma once

#include <string>

#include "uploader/pass.hpp"

namespace waypost::uploader {

/// The ledger's item for how the experiment came to be on Comet.
inline constexpr const char* registration_item = "registration";
inline constexpr const char* registered_by_us = "created";

/// Registers the experiment on Comet or joins it there, as its start mode says, and makes the
/// ledger's `read_back_item` due if another ledger has been at it. `is_on_comet` is what a look-up
/// has just said. Throws `Halt`, or `Error` if Comet or the mode refuses.
Task<> shake_hands(const Pass& pass, bool is_on_comet, bool offline);

}  // namespace waypost::uploader
