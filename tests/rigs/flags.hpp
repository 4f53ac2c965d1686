#pragma once

#include <string>
#include <vector>

#include "store/base/json.hpp"

// The test flags of `tests/flags.json`, as `tools/devtool/flags.py` reads them too.
namespace waypost::test {

using Flags = store::Json;

/// Every flag's value, by its variable. Throws `invalid_argument` for one that is misspelled.
const Flags& flags();

/// For a shell, without defaults and without what the others imply.
std::vector<std::string> assignments(const Flags& values);

}  // namespace waypost::test
