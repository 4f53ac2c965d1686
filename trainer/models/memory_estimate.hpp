// Predicts the memory that training a model takes, from its config alone, and makes the two choices
// that trade memory for time. It follows what language_model.cpp and layers/ keep for the backward
// pass. `tools/dev bench lora` compares it with real runs on a CPU.
#pragma once

#include <cstdint>

#include "trainer/models/lora_settings.hpp"
#include "trainer/models/model_config.hpp"
#include "trainer/models/weight_use.hpp"

namespace waypost::trainer {

struct MemoryPlan {
  WeightUse weights = WeightUse::trained;
  LoraSettings lora{};
  /// The shape of the largest batch, with its padding.
  std::int64_t rows = 0;
  std::int64_t context = 0;
  std::int64_t accumulation = 1;
  std::int64_t ranks = 1;
  bool is_sharded = false;
  bool is_bf16 = false;
  bool has_activation_checkpointing = false;
  /// Whether LoRA could be used.
  bool is_pretrained = false;
  /// With false, no step runs while the host's copy for a checkpoint exists.
  bool saves_before_the_end = true;
  bool is_on_gpu = false;
  /// The size of the GPU's memory, or 0 if that is unknown.
  std::uint64_t gpu_bytes = 0;
};

/// The bytes that one rank takes at its peak, of its GPU's memory if it has one.
struct MemoryEstimate {
  [[nodiscard]] std::uint64_t total() const { return program + weights + training + activations; }

  std::uint64_t program = 0;
  std::uint64_t weights = 0;
  /// The gradients, the optimizer's state, and on a CPU the copy for a checkpoint.
  std::uint64_t training = 0;
  std::uint64_t activations = 0;
  /// The size of a checkpoint, with the shards of all ranks. It is no part of the total.
  std::uint64_t checkpoint = 0;
};

MemoryEstimate estimate_memory(const ModelConfig& config, const MemoryPlan& plan);

/// Returns the part of the GPU's memory that an estimate may fill. The rest is for fragmentation.
inline std::uint64_t usable_bytes(const MemoryPlan& plan) { return plan.gpu_bytes / 10 * 9; }

/// Returns whether training would not fit the GPU without activation checkpointing or, where there
/// is no GPU of known size, whether the activations would pass 2 GiB.
bool wants_activation_checkpointing(const ModelConfig& config, MemoryPlan plan);

/// Returns how many of `labels` tokens have their logits computed at a time. That is at least 1.
std::int64_t logit_rows(const ModelConfig& config, std::int64_t labels, bool is_on_cpu);

}  // namespace waypost::trainer
