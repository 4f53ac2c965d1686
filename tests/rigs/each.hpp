#pragma once

#include <cstdint>
#include <initializer_list>
#include <source_location>
#include <string>
#include <vector>

// Ways to repeat a test case. Unlike Catch2's own generators, they let a failure name its choice.
namespace waypost::test {

using Here = std::source_location;

std::size_t each_index(std::size_t count, Here here = Here::current());

template <typename Value>
Value each_of(std::initializer_list<Value> values, Here here = Here::current()) {
  return values.begin()[each_index(values.size(), here)];
}

/// Only the one that the flag names, if it names one.
std::string each_for_flag(const std::string& flag, const std::vector<std::string>& choices,
                          Here here = Here::current());

/// From 0 up, or only that of `WAYPOST_TEST_SEED`.
std::vector<std::uint32_t> seeds(std::uint32_t count);
std::uint32_t each_seed(std::uint32_t count, Here here = Here::current());

}  // namespace waypost::test
