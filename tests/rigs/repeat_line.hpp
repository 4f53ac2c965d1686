// A Catch2 listener ends each failure with the command that repeats it, as repeat_line.py does for
// pytest. The listener knows the test case and its sections. These functions tell it the rest:
// which value each sweep has chosen. Most tests use each.hpp, which calls them. Only the test's own
// thread may call them, and what they record is forgotten when the test case runs again.
#pragma once

#include "tests/rigs/flags.hpp"

namespace waypost::test {

/// Records that a generator has produced its value number `index`.
void record_choice(std::size_t index);

/// Records that a generator has produced the only value that it produces when `flag` is `value`.
/// The command then sets the flag, which is easier to read than an index.
void record_choice_by_flag(const std::string& flag, const Flags& value);

/// Makes the command set `flag` to `value`. A plain loop in a test case calls this in each round.
void record_flag(const std::string& flag, const Flags& value);

}  // namespace waypost::test
