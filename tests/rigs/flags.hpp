// The test flags of tests/flags.json, for the Catch2 tests. tools/devtool/flags.py is the only code
// that interprets them: this program runs that script once and keeps its answer, so the program
// behaves the same under `tools/dev test`, by hand and in a debugger. To add a flag, add it to
// tests/flags.json.
#pragma once

#include <string>

#include "store/base/json.hpp"

namespace waypost::test {

using Flags = store::Json;

/// Returns every flag's value, by the name of its variable. The first call throws if a value is
/// misspelled, after the script has said on stderr what is wrong.
const Flags& flags();

/// Returns the start of a shell command, such as `A=1 B=2 `, that gives the flags these `values`.
/// Flags that need not be set are left out.
std::string shell_assignments(const Flags& values);

}  // namespace waypost::test
