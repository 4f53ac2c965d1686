#pragma once

#include "store/json.hpp"

namespace waypost::agent {

/// The detail `host`. It comes from the kernel and the environment, so no lookup can stall it.
store::Json describe_host();

}  // namespace waypost::agent
