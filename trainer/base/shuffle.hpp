// Randomness without state. Seeds and the order of the data are pure functions of numbers such as
// the step and the epoch, so a resumed run needs no saved generator. Changing either function
// changes the data that the checkpoints of earlier releases continue with.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <utility>

namespace waypost::trainer {

/// Returns a seed that depends on all of `parts` and on their order. The mixing is SplitMix64's.
constexpr std::uint64_t seed_from(std::initializer_list<std::int64_t> parts) {
  std::uint64_t seed = 0;
  for (const std::int64_t part : parts) {
    seed = (seed ^ static_cast<std::uint64_t>(part)) + 0x9E3779B97F4A7C15U;
    seed = (seed ^ (seed >> 30U)) * 0xBF58476D1CE4E5B9U;
    seed = (seed ^ (seed >> 27U)) * 0x94D049BB133111EBU;
    seed ^= seed >> 31U;
  }
  return seed;
}

/// Returns the element at `position` of a random permutation of 0 to `size` - 1. It needs no
/// memory: a Feistel network permutes a power of four, and is applied until the result is in range.
constexpr std::int64_t shuffled(std::int64_t position, std::int64_t size, std::uint64_t seed) {
  const auto half_bits =
      (static_cast<unsigned>(std::bit_width(static_cast<std::uint64_t>(size))) / 2) + 1;
  const std::uint64_t mask = (std::uint64_t{1} << half_bits) - 1;
  auto value = static_cast<std::uint64_t>(position);
  do {
    for (std::int64_t round = 0; round < 6; ++round) {
      const std::uint64_t low = value & mask;
      const std::uint64_t noise =
          seed_from({static_cast<std::int64_t>(seed), round, static_cast<std::int64_t>(low)});
      value = (low << half_bits) | (((value >> half_bits) ^ noise) & mask);
    }
  } while (std::cmp_greater_equal(value, size));
  return static_cast<std::int64_t>(value);
}

}  // namespace waypost::trainer
