#pragma once

#include "tests/rigs/flags.hpp"

// What the line that repeats a failure must select, beyond the test case and its sections.
namespace waypost::test {

/// The index that a generator has given.
void note_choice(std::size_t index);

/// A generator has given what it alone gives when the flag has this value.
void note_choice_by_flag(const std::string& flag, const Flags& value);

/// For a loop inside a test case.
void note_flag(const std::string& flag, const Flags& value);

}  // namespace waypost::test
