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
  /// The part of `kept` that is the inputs of norms, which are fp32 on any device.
  std::int64_t normalized = 0;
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
  for (const std::string& norm :
       {names.attention_norm, names.attention_output_norm, names.mlp_norm, names.mlp_output_norm})
    counts.normalized += norm.empty() ? 0 : width;
  counts.normalized += names.query_norm.empty() ? 0 : queries + keys;
  counts.kept += counts.normalized + (keeps_first ? width : 0) + (keeps_second ? width : 0) +
                 (2 * (queries + keys)) + (halves * inner) + (keeps_inner ? inner : 0);
  return counts;
}

/// Returns whether the layers' matrices are held in two bytes.
bool has_narrow_matrices(const ModelConfig& config, const MemoryPlan& plan) {
  const bool is_bf16 = config.stored_type == "bfloat16";
  return plan.weights == WeightUse::frozen_in_bf16 ||
         (plan.weights == WeightUse::frozen && (is_bf16 || config.stored_type == "float16")) ||
         (plan.weights == WeightUse::trained_in_bf16 && is_bf16);
}

/// Returns what a GPU's layer keeps beyond its `LayerCounts`, and a CPU's kernels do without.
std::int64_t copy_bytes_of_layer(const ModelConfig& config, const MemoryPlan& plan) {
  const std::int64_t tokens = plan.rows * plan.context;
  const std::int64_t product_bytes = plan.is_bf16 ? 2 : float_bytes;
  const LayerCounts counts = count_layer(config, plan.lora);
  std::int64_t bytes = 0;
  // Matrices that are held in another type than the products' are cast.
  if (has_narrow_matrices(config, plan) != plan.is_bf16) bytes += product_bytes * counts.weights;
  // Without flash attention, each head has its own keys and values, and a cap keeps all scores.
  if (!plan.is_bf16 || config.score_cap > 0)
    bytes += 2 * product_bytes * config.query_size() * tokens;
  if (config.score_cap > 0) bytes += 2 * float_bytes * config.heads * plan.context * tokens;
  return bytes;
}

std::int64_t activation_bytes(const ModelConfig& config, const MemoryPlan& plan) {
  const std::int64_t tokens = plan.rows * plan.context;
  const std::int64_t each = plan.is_on_gpu && plan.is_bf16 ? 2 : float_bytes;
  const LayerCounts counts = count_layer(config, plan.lora);
  std::int64_t layer = ((each * counts.kept) + ((float_bytes - each) * counts.normalized)) * tokens;
  const std::int64_t stream = float_bytes * config.hidden_size * tokens;
  std::int64_t loss =
      (each * logit_rows(config, tokens, !plan.is_on_gpu) * config.vocab_size) + (3 * stream);
  if (plan.is_on_gpu) {
    layer += copy_bytes_of_layer(config, plan);
    // The output layer may be cast, and a block's term of its gradient exists beside their sum.
    const bool is_frozen = plan.lora.rank > 0;
    const bool is_cast = (is_frozen && has_narrow_matrices(config, plan)) != plan.is_bf16;
    loss +=
        each * config.vocab_size * config.hidden_size * ((is_cast ? 1 : 0) + (is_frozen ? 0 : 1));
  }
  // The largest gradients that a layer's backward pass holds at once are those of its MLP.
  const std::int64_t gradients = (3 * each * config.intermediate_size * tokens) + (2 * stream);
  if (!plan.has_activation_checkpointing)
    return (config.layers * layer) + std::max(loss, gradients);
  return (config.layers * stream) + std::max(loss, layer + gradients);
}

}  // namespace

MemoryEstimate estimate_memory(const ModelConfig& config, const MemoryPlan& plan) {
  const LayerCounts layer = count_layer(config, plan.lora);
  const std::int64_t matrices = config.layers * layer.weights;
  const std::int64_t positions = config.family->names.positions.empty() ? 0 : config.context;
  const std::int64_t embeddings =
      ((config.vocab_size * (config.is_tied ? 1 : 2)) + positions) * config.hidden_size;
  const bool is_frozen = plan.lora.rank > 0;
  const std::int64_t matrix_bytes = has_narrow_matrices(config, plan) ? 2 : float_bytes;
  const std::int64_t lora_weights = config.layers * layer.lora_weights;
  const std::int64_t weights = (matrices * matrix_bytes) + (lora_weights * float_bytes) +
                               (embeddings * (is_frozen ? matrix_bytes : float_bytes));
  const std::int64_t trained = is_frozen ? lora_weights : matrices + embeddings;
  const std::int64_t trained_bytes = is_frozen ? lora_weights * float_bytes : weights;
  const std::int64_t shards = plan.is_sharded ? plan.ranks : 1;
  // The state is the two moments, and what the weights lack of their fp32 master weights.
  const std::int64_t state = ((3 * float_bytes * trained) - trained_bytes) / shards;
  const std::int64_t activations = activation_bytes(config, plan);
  std::int64_t checkpoint = plan.is_on_gpu ? 0 : trained_bytes + state;
  if (!plan.saves_before_the_end) checkpoint -= std::min(checkpoint, activations);
  // The embedding's and the output layer's new gradients exist beside those that they are added to.
  const std::int64_t table = is_frozen ? 0 : float_bytes * config.vocab_size * config.hidden_size;
  const std::int64_t gradients =
      (trained_bytes / shards) + (plan.accumulation > 1 ? 2 * table : table);
  // A gradient is copied into its bucket, which the largest tensor has to itself. With sharding,
  // one bucket travels while another is filled.
  const std::int64_t bucket = std::min(trained_bytes, std::max(table, 32 * mebibyte_count));
  const std::int64_t buckets =
      plan.is_sharded ? 2 * bucket : std::min<std::int64_t>(plan.ranks - 1, 1) * bucket;
  const auto bytes = [](std::int64_t count) { return static_cast<std::uint64_t>(count); };
  constexpr std::int64_t tokenizer_bytes_per_token = 400;
  // On a GPU, this is an allowance for CUDA's context and the workspaces of cuBLAS and NCCL.
  const std::int64_t program =
      plan.is_on_gpu ? 2048 * mebibyte_count
                     : (150 * mebibyte_count) + (tokenizer_bytes_per_token * config.vocab_size);
  return {.program = bytes(program),
          .weights = bytes(weights),
          .training = bytes(state + checkpoint + gradients + buckets),
          .activations = bytes(activations),
          .checkpoint = bytes(3 * float_bytes * trained)};
}

bool wants_activation_checkpointing(const ModelConfig& config, MemoryPlan plan) {
  plan.has_activation_checkpointing = false;
  if (plan.gpu_bytes > 0) return estimate_memory(config, plan).total() > usable_bytes(plan);
  return activation_bytes(config, plan) > 2048 * mebibyte_count;
}

std::int64_t logit_rows(const ModelConfig& config, std::int64_t labels, bool is_on_cpu) {
  // With fewer rows, reading the output layer's weights would take much of the time.
  const std::int64_t rows_min = is_on_cpu ? 256 : 2048;
  const std::int64_t most =
      std::max(rows_min, 72 * mebibyte_count / float_bytes / config.vocab_size);
  const std::int64_t blocks = std::max<std::int64_t>((labels + most - 1) / most, 1);
  return std::max<std::int64_t>((labels + blocks - 1) / blocks, 1);
}

}  // namespace waypost::trainer
