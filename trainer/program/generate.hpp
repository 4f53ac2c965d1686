#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "trainer/models/sampling.hpp"

namespace waypost::trainer {

struct Generation {
  /// A model, or an adapter.
  std::string folder;
  /// For an adapter, in place of the folder that it names.
  std::string base;
  /// The base's hash, if it is known.
  std::string base_hash;
  std::string prompt;
  std::int64_t tokens = 200;
  std::optional<std::int64_t> seed;
  Sampling sampling;
};

/// From the `name=value` words that `waypost generate` passes on. Throws `invalid`.
Generation parse_generation(std::span<const std::string> assignments);

/// Prints the prompt, and then its continuation as it comes.
void generate(const Generation& generation);

}  // namespace waypost::trainer
