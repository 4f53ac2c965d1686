// Sweeps that run a test case once for each of several values. Use them in place of Catch2's
// `GENERATE`: they report their choice to repeat_line.hpp, so that the command printed after a
// failure runs only the value that failed. Each call in the source is a generator of its own.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <source_location>
#include <string>
#include <vector>

namespace waypost::test {

using Here = std::source_location;

/// Runs the test case once for each index below `count`.
std::size_t each_index(std::size_t count, Here here = Here::current());

/// Runs the test case once for each of `values`.
template <typename Value>
Value each_of(std::initializer_list<Value> values, Here here = Here::current()) {
  return values.begin()[each_index(values.size(), here)];
}

/// Runs the test case once for each of `choices`, or only for the one that `flag` names. The test
/// fails if the flag is neither `each` nor one of the choices.
std::string each_for_flag(const std::string& flag, const std::vector<std::string>& choices,
                          Here here = Here::current());

/// Returns `count` seeds from 0 up, or only `WAYPOST_TEST_SEED` if that is set.
std::vector<std::uint32_t> seeds(std::uint32_t count);

/// Runs the test case once for each of `seeds(count)`.
std::uint32_t each_seed(std::uint32_t count, Here here = Here::current());

}  // namespace waypost::test
