#pragma once

#include <string>

namespace waypost::store {

/// Such as "AMD EPYC 7763 (avx2)". Empty if it is unknown.
std::string processor_name();

/// That this process may run on.
int usable_cores();

}  // namespace waypost::store
