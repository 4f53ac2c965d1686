// Lets a process that changes an experiment tell those that watch the store, so that they need not
// look at every experiment to find it. store_monitor.hpp reads the hints.
//
// The file `.waypost-changes` in the store has 1,024 slots of four bytes. A key's slot is chosen by
// its hash, and a writer puts a random value there. This is the store's only file with several
// writers, which is safe because it holds no data: a hint that is lost or torn, or a file that is
// deleted, only delays a watcher or makes it look in vain.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "store/base/files.hpp"

namespace waypost::store {

using ChangeHints = std::array<std::uint32_t, 1024>;

/// Returns the index of a key's slot, which other keys share.
std::size_t hint_slot_of(std::string_view key);

/// Says that the experiment in this folder has changed. Call it after the change. It makes three
/// filesystem calls, and ignores their failure.
void leave_change_hint(const Path& experiment);

/// Returns the slots of the store at `root`. Those that cannot be read are 0.
ChangeHints read_change_hints(const Path& root);

}  // namespace waypost::store
