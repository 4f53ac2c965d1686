#pragma once

#include <map>
#include <string>

// What besides its code and its data can change a run's numbers. A run records these, and `repro`
// compares them.
namespace waypost::store {

/// Those that are set, of an allow-list and of the names in `WAYPOST_CAPTURE_VARIABLES`.
std::map<std::string, std::string> telling_variables();

/// Such as "AMD EPYC 7763 (avx2)". Empty if it is unknown.
std::string processor_name();

/// That this process may run on.
int usable_cores();

}  // namespace waypost::store
