// `waypost generate`: loads a model or an adapter, and prints a continuation of a prompt or, for a
// chat model, the reply to it. The command finds the checkpoint's folder and passes its options on
// as `name=value` arguments.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "trainer/models/sampling.hpp"

namespace waypost::trainer {

struct Generation {
  /// The folder of a whole model, or of an adapter.
  std::string folder;
  /// For an adapter, the base model's folder to use in place of the one that it names.
  std::string base;
  /// The hash that the base model must have, or empty if it is not known.
  std::string base_hash;
  std::string prompt;
  /// The system message of a chat, or empty for the template's own.
  std::string system;
  /// Whether the prompt is continued as it is, even if the model has a chat template.
  bool is_raw = false;
  std::int64_t tokens = 200;
  std::optional<std::int64_t> seed;
  Sampling sampling;
};

/// Parses the arguments that `waypost generate` passes on. Throws `invalid` for a bad one.
Generation parse_generation(std::span<const std::string> assignments);

/// Prints the prompt and then its continuation, or only the reply, as it comes.
void generate(const Generation& generation);

}  // namespace waypost::trainer
