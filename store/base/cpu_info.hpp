// Describes the CPU. A run records this, and `waypost repro` compares it, because another
// instruction set or number of cores can change a run's numbers.
#pragma once

#include <string>

namespace waypost::store {

/// Returns the model and its widest vector extension, such as "AMD EPYC 7763 (avx2)", or empty text
/// if they are unknown.
std::string processor_name();

/// Returns how many cores this process may run on, which a scheduler may have limited, or 0 if that
/// is unknown.
int usable_cores();

}  // namespace waypost::store
