// Predicts the memory that training a model takes on a CPU, from its config alone, and makes the
// two choices that trade memory for time. It follows what language_model.cpp and layers/ keep for
// the backward pass. `tools/dev bench lora` compares it with real runs.
#pragma once

#include <cstdint>

#include "trainer/models/lora_settings.hpp"
#include "trainer/models/model_config.hpp"
#include "trainer/models/weight_use.hpp"

namespace waypost::trainer {

struct MemoryPlan {
  WeightUse weights = WeightUse::trained;
  LoraSettings lora{};
  /// The tokens of the largest batch, with its padding.
  std::int64_t batch_tokens = 0;
  bool has_activation_checkpointing = false;
  /// Whether gradients are summed over several batches, and over several ranks.
  bool accumulates = false;
  bool has_ranks = false;
};

/// The bytes that one rank's process takes at its peak.
struct MemoryEstimate {
  [[nodiscard]] std::uint64_t total() const { return program + weights + training + activations; }

  std::uint64_t program = 0;
  std::uint64_t weights = 0;
  /// The gradients, the optimizer's state, and the copy that a checkpoint is written from.
  std::uint64_t training = 0;
  std::uint64_t activations = 0;
};

/// Without `saves_before_the_end`, no step runs while the copy for a checkpoint exists.
MemoryEstimate estimate_memory(const ModelConfig& config, const MemoryPlan& plan,
                               bool saves_before_the_end);

/// Returns whether the activations would pass 2 GiB without activation checkpointing.
bool wants_activation_checkpointing(const ModelConfig& config, MemoryPlan plan);

/// Returns how many of `labels` tokens have their logits computed at a time. That is at least 1.
std::int64_t logit_rows(const ModelConfig& config, std::int64_t labels, bool is_on_cpu);

}  // namespace waypost::trainer
