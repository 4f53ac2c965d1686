#include "trainer/models/memory_advice.hpp"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "store/base/text.hpp"

namespace waypost::trainer {
namespace {

/// Changes a plan a little further, and returns the settings that say so, or "" if it cannot.
using Saving = std::function<std::string(MemoryPlan&)>;

std::string recompute_layers(MemoryPlan& plan) {
  if (std::exchange(plan.has_activation_checkpointing, true)) return {};
  return " model.activation_checkpointing=true";
}

std::string shard_state(MemoryPlan& plan) {
  if (plan.ranks == 1 || std::exchange(plan.is_sharded, true)) return {};
  return " optimizer.shard=true";
}

/// The examples of a step stay the same.
std::string split_batches(MemoryPlan& plan) {
  for (std::int64_t parts = 2; parts <= plan.rows; ++parts) {
    if (plan.rows % parts != 0) continue;
    plan.rows /= parts;
    plan.accumulation *= parts;
    return concat(" batch_size=", plan.rows, " accumulation=", plan.accumulation);
  }
  return {};
}

std::string use_bf16(MemoryPlan& plan) {
  if (std::exchange(plan.is_bf16, true)) return {};
  plan.weights = plan.lora.rank > 0 ? WeightUse::frozen_in_bf16 : WeightUse::trained_in_bf16;
  return " precision=bf16";
}

std::string use_lora(MemoryPlan& plan) {
  if (plan.lora.rank > 0 || !plan.is_pretrained) return {};
  plan.lora.rank = 16;
  plan.weights = plan.is_bf16 ? WeightUse::frozen_in_bf16 : WeightUse::frozen;
  return " lora.rank=16";
}

std::string shorten_rows(MemoryPlan& plan) {
  if (plan.context < 256) return {};
  plan.context /= 2;
  return concat(" model.context=", plan.context);
}

}  // namespace

std::string advise_on_memory(const ModelConfig& config, MemoryPlan plan) {
  using store::format_bytes;
  const auto bytes_of = [&](const MemoryPlan& one) { return estimate_memory(config, one).total(); };
  const std::uint64_t first = bytes_of(plan);
  // The estimate may be too low, or other programs may hold memory, so it must fall in any case.
  const std::uint64_t target =
      plan.gpu_bytes == 0 ? first / 5 * 4 : std::min(first / 5 * 4, usable_bytes(plan));
  std::string text = concat("these settings need about ", format_bytes(first));
  if (plan.gpu_bytes > 0) text += concat(" of its ", format_bytes(plan.gpu_bytes));
  if (first < usable_bytes(plan)) text += ", so see whether another process is using it";
  std::string settings;
  for (const Saving& save : std::vector<Saving>{recompute_layers, shard_state, split_batches,
                                                use_bf16, use_lora, shorten_rows}) {
    std::string last;
    MemoryPlan changed = plan;
    while (bytes_of(plan) > target) {
      const std::string setting = save(changed);
      if (setting.empty()) break;
      if (bytes_of(changed) >= bytes_of(plan)) continue;
      plan = changed;
      last = setting;
    }
    settings += last;
  }
  if (settings.empty() || (plan.gpu_bytes > 0 && bytes_of(plan) > usable_bytes(plan)))
    return text + "; no other settings would fit, so use a larger GPU or a smaller model";
  return concat(text, "; with", settings, " that would be about ", format_bytes(bytes_of(plan)));
}

}  // namespace waypost::trainer
