#include "trainer/models/memory_estimate.hpp"

#include <algorithm>
#include <numeric>

#include "store/base/limits.hpp"

namespace waypost::trainer {
namespace {

constexpr auto mebibyte_count = static_cast<std::int64_t>(store::mebibyte);
constexpr std::int64_t float_bytes = 4;

/// The counts of one layer, in numbers and not in bytes.
struct LayerCounts {
  std::int64_t weights = 0;
  std::int64_t lora_weights = 0;
  /// What the backward pass needs of each token.
  std::int64_t kept = 0;
};

LayerCounts count_layer(const ModelConfig& config, const LoraSettings& lora) {
  const ModuleNames& names = config.family->names;
  const std::int64_t width = config.hidden_size;
  const std::int64_t inner = config.intermediate_size;
  LayerCounts counts;
  // Adds projections of one input, and returns whether any of them keeps that input.
  const auto add = [&](const std::vector<std::string>& modules, std::int64_t inputs,
                       std::vector<std::int64_t> outputs) {
    if (modules.size() == 1) outputs = {std::reduce(outputs.begin(), outputs.end())};
    bool keeps_input = lora.rank == 0;
    for (std::size_t index = 0; index < modules.size(); ++index) {
      counts.weights += inputs * outputs[index];
      const auto is_target = [&](const std::string& target) {
        return ("." + modules[index]).ends_with("." + target);
      };
      if (!lora.targets.empty() && std::ranges::none_of(lora.targets, is_target)) continue;
      counts.lora_weights += lora.rank * (inputs + outputs[index]);
      counts.kept += lora.rank;
      keeps_input = true;
    }
    return keeps_input;
  };
  const std::int64_t queries = config.query_size();
  const std::int64_t keys = config.kv_size();
  const std::int64_t halves = config.family->is_gpt2 ? 1 : 2;
  const bool keeps_first = add(names.attention_inputs, width, {queries, keys, keys});
  add({names.attention_output}, queries, {width});
  const bool keeps_second =
      add(names.mlp_inputs, width, std::vector(static_cast<std::size_t>(halves), inner));
  const bool keeps_inner = add({names.mlp_output}, inner, {width});
  // Each norm and the activation keep their inputs, and attention keeps its output too.
  for (const bool is_kept : {keeps_first, keeps_second, !names.attention_norm.empty(),
                             !names.attention_output_norm.empty(), !names.mlp_norm.empty(),
                             !names.mlp_output_norm.empty()})
    counts.kept += is_kept ? width : 0;
  counts.kept += (2 * (queries + keys)) + (names.query_norm.empty() ? 0 : queries + keys) +
                 (halves * inner) + (keeps_inner ? inner : 0);
  return counts;
}

std::int64_t activation_bytes(const ModelConfig& config, const MemoryPlan& plan) {
  const std::int64_t tokens = plan.batch_tokens;
  const std::int64_t layer = count_layer(config, plan.lora).kept * tokens;
  const std::int64_t stream = config.hidden_size * tokens;
  const std::int64_t logits = logit_rows(config, tokens, /*is_on_cpu=*/true) * config.vocab_size;
  // The largest gradients that a layer's backward pass holds at once are those of its MLP.
  const std::int64_t gradients = (3 * config.intermediate_size * tokens) + (2 * stream);
  if (!plan.has_activation_checkpointing)
    return float_bytes * ((config.layers * layer) + std::max(logits + (3 * stream), gradients));
  return float_bytes *
         ((config.layers * stream) + std::max(logits + (3 * stream), layer + gradients));
}

}  // namespace

MemoryEstimate estimate_memory(const ModelConfig& config, const MemoryPlan& plan,
                               bool saves_before_the_end) {
  const LayerCounts layer = count_layer(config, plan.lora);
  const std::int64_t matrices = config.layers * layer.weights;
  const std::int64_t positions = config.family->names.positions.empty() ? 0 : config.context;
  const std::int64_t embeddings =
      ((config.vocab_size * (config.is_tied ? 1 : 2)) + positions) * config.hidden_size;
  const bool is_frozen = plan.lora.rank > 0;
  const bool is_bf16 = config.stored_type == "bfloat16";
  const bool is_narrow =
      plan.weights == WeightUse::frozen_in_bf16 ||
      (plan.weights == WeightUse::frozen && (is_bf16 || config.stored_type == "float16")) ||
      (plan.weights == WeightUse::trained_in_bf16 && is_bf16);
  const std::int64_t matrix_bytes = is_narrow ? 2 : float_bytes;
  const std::int64_t lora_weights = config.layers * layer.lora_weights;
  const std::int64_t weights = (matrices * matrix_bytes) + (lora_weights * float_bytes) +
                               (embeddings * (is_frozen ? matrix_bytes : float_bytes));
  const std::int64_t trained = is_frozen ? lora_weights : matrices + embeddings;
  const std::int64_t trained_bytes = is_frozen ? lora_weights * float_bytes : weights;
  // A checkpoint copies each master weight and its two moments.
  const std::int64_t copy = 3 * float_bytes * trained;
  const std::int64_t activations = activation_bytes(config, plan);
  const std::int64_t state =
      (2 * copy) - trained_bytes - (saves_before_the_end ? 0 : std::min(copy, activations));
  // The embedding's and the output layer's new gradients exist beside those that they are added to.
  const std::int64_t table = is_frozen ? 0 : float_bytes * config.vocab_size * config.hidden_size;
  const std::int64_t gradients = trained_bytes + (plan.accumulates ? 2 * table : table);
  const std::int64_t sums = plan.has_ranks ? float_bytes * trained : 0;
  const auto bytes = [](std::int64_t count) { return static_cast<std::uint64_t>(count); };
  constexpr std::int64_t tokenizer_bytes_per_token = 400;
  return {
      .program = bytes((150 * mebibyte_count) + (tokenizer_bytes_per_token * config.vocab_size)),
      .weights = bytes(weights),
      .training = bytes(state + gradients + sums),
      .activations = bytes(activations)};
}

bool wants_activation_checkpointing(const ModelConfig& config, MemoryPlan plan) {
  plan.has_activation_checkpointing = false;
  return activation_bytes(config, plan) > 2048 * mebibyte_count;
}

std::int64_t logit_rows(const ModelConfig& config, std::int64_t labels, bool is_on_cpu) {
  // With fewer rows, reading the output layer's weights would take much of the time.
  const std::int64_t rows_min = is_on_cpu ? 256 : 1024;
  const std::int64_t most =
      std::max(rows_min, 72 * mebibyte_count / float_bytes / config.vocab_size);
  const std::int64_t blocks = std::max<std::int64_t>((labels + most - 1) / most, 1);
  return std::max<std::int64_t>((labels + blocks - 1) / blocks, 1);
}

}  // namespace waypost::trainer
