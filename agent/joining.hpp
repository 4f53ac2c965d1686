#pragma once

#include <string>

#include "agent/launch.hpp"
#include "store/store.hpp"

namespace waypost::agent {

/// The key for a `get_or_create` that was given none. The ranks of a distributed launch get the
/// same one, and so does a requeued job with exactly one earlier run, if that is unfinished.
/// Whatever is less certain gets a new one.
std::string key_for_keyless_start(const store::Store& store, const LaunchInfo& launch,
                                  std::string_view project);

}  // namespace waypost::agent
