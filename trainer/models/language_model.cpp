#include "trainer/models/language_model.hpp"

#include <algorithm>
#include <cmath>

#include "trainer/base/device.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/layers/autograd.hpp"
#include "trainer/layers/fused.hpp"
#include "trainer/models/memory_estimate.hpp"

namespace waypost::trainer {
namespace {

/// Returns the positions of rows that each hold one example, on the CPU.
torch::Tensor counting_from(std::int64_t start, const torch::Tensor& tokens) {
  return torch::arange(start, start + tokens.size(1), torch::kLong).expand(tokens.sizes());
}

/// Returns a batch's tensor on the CPU. That waits for a GPU unless the batch has kept a copy
/// there.
torch::Tensor host_copy(const Tensors& batch, const std::string& name) {
  const auto kept = batch.find(concat(host_prefix, name));
  return kept != batch.end() ? kept->second : batch.at(name).cpu();
}

}  // namespace

std::optional<std::size_t> layer_of(const std::string& name) {
  // The index is the only part of any name that begins with a digit.
  const auto dot = std::ranges::adjacent_find(
      name, [](char first, char second) { return first == '.' && second >= '0' && second <= '9'; });
  if (dot == name.end()) return std::nullopt;
  return std::stoul(std::string(dot + 1, name.end()));
}

/// Registers a model's weights. Their order must never change: a base model's hash and an
/// optimizer's saved state both depend on it.
class LanguageModel::Loader {
 public:
  Loader(LanguageModel& model, const WeightSource& source)
      : model_(&model), config_(&model.config_), source_(&source) {}

  /// Returns an undefined tensor for an absent bias.
  torch::Tensor tensor(const std::string& name, const std::vector<std::int64_t>& shape) {
    const torch::Tensor weights = (*source_)(name, shape);
    if (weights.defined()) return model_->add_weights(name, weights);
    model_->saved_.weights[name] = torch::zeros(shape);  // Transformers expects the bias.
    return {};
  }

  Norm norm(const std::string& name, std::int64_t width) {
    if (name.empty()) return {};
    const bool is_layer_norm = config_->family->is_gpt2;
    return {tensor(prefix_ + name + ".weight", {width}),
            is_layer_norm ? tensor(prefix_ + name + ".bias", {width}) : torch::Tensor(),
            config_->norm_epsilon, is_layer_norm};
  }

  void layer(std::size_t index) {
    const ModelConfig& config = *config_;
    const ModuleNames& names = config.family->names;
    const std::int64_t width = config.hidden_size;
    const std::int64_t inner = config.intermediate_size;
    const bool norms_all_heads = config.family->norms_all_heads;
    prefix_ = concat(names.layers, ".", index, ".");
    Layer& layer = model_->layers_.emplace_back();
    layer.attention_norm = norm(names.attention_norm, width);
    layer.attention_inputs = projections(names.attention_inputs, width,
                                         {config.query_size(), config.kv_size(), config.kv_size()},
                                         config.has_attention_input_bias);
    layer.query_norm =
        norm(names.query_norm, norms_all_heads ? config.query_size() : config.head_dim);
    layer.key_norm = norm(names.key_norm, norms_all_heads ? config.kv_size() : config.head_dim);
    layer.attention_output = projections({names.attention_output}, config.query_size(), {width},
                                         config.has_attention_output_bias);
    layer.attention_output_norm = norm(names.attention_output_norm, width);
    layer.mlp_norm = norm(names.mlp_norm, width);
    layer.mlp_inputs =
        projections(names.mlp_inputs, width, std::vector(config.family->is_gpt2 ? 1 : 2, inner),
                    config.has_mlp_bias);
    layer.mlp_output = projections({names.mlp_output}, inner, {width}, config.has_mlp_bias);
    layer.mlp_output_norm = norm(names.mlp_output_norm, width);
    prefix_.clear();
  }

 private:
  /// Loads a projection for each of `outputs` or, given a single name, one that makes them all.
  Projections projections(const std::vector<std::string>& names, std::int64_t inputs,
                          std::vector<std::int64_t> outputs, bool has_bias) {
    if (names.size() == 1) outputs = {std::reduce(outputs.begin(), outputs.end())};
    const bool is_transposed = config_->family->is_gpt2;
    Projections loaded;
    for (const std::int64_t width : outputs) {
      const std::string name = prefix_ + names[loaded.size()];
      Projection projection{name,
                            tensor(name + ".weight", is_transposed ? std::vector{inputs, width}
                                                                   : std::vector{width, inputs}),
                            is_transposed,
                            has_bias ? tensor(name + ".bias", {width}) : torch::Tensor()};
      model_->projections_.push_back(std::make_unique<Projection>(std::move(projection)));
      loaded.push_back(model_->projections_.back().get());
    }
    return loaded;
  }

  LanguageModel* model_;
  const ModelConfig* config_;
  const WeightSource* source_;
  std::string prefix_;
};

LanguageModel::LanguageModel(ModelConfig config, const WeightSource& source)
    : config_(std::move(config)) {
  const ModuleNames& names = config_.family->names;
  const std::int64_t width = config_.hidden_size;
  Loader load(*this, source);
  token_embedding_ = load.tensor(names.tokens + ".weight", {config_.vocab_size, width});
  if (!names.positions.empty())
    position_embedding_ = load.tensor(names.positions + ".weight", {config_.context, width});
  while (std::ssize(layers_) < config_.layers) load.layer(layers_.size());
  final_norm_ = load.norm(names.final_norm, width);
  head_.weights = config_.is_tied ? token_embedding_
                                  : load.tensor("lm_head.weight", {config_.vocab_size, width});
}

torch::Tensor LanguageModel::add_weights(const std::string& name, torch::Tensor weights) {
  // LibTorch refuses dots in a parameter's name, since it uses them for nested modules.
  std::string registered = name;
  std::ranges::replace(registered, '.', '/');
  torch::Tensor parameter = register_parameter(registered, std::move(weights));
  if (const auto layer = layer_of(name)) layers_.at(*layer).parameters.push_back(parameter);
  return saved_.weights[name] = parameter;
}

const Operations& LanguageModel::operations() const {
  if (operations_ != nullptr) return *operations_;
  return token_embedding_.is_cpu() ? fused_operations() : gpu_operations();
}

// Whatever decides a shape or a branch is computed from the host's copies, while a GPU is still
// busy with the batches before this one.
Output LanguageModel::forward(const Tensors& batch) {
  const torch::Tensor& tokens = batch.at("input_ids");
  const torch::Device device = tokens.device();
  torch::Tensor labels = host_copy(batch, "labels");
  const torch::Tensor is_labelled = labels.ne(no_label);
  const torch::Tensor labelled = is_labelled.flatten().nonzero().flatten();
  labels = labels.flatten().index_select(0, labelled);
  require(!(labels.lt(0) | labels.ge(config_.vocab_size)).any().item<bool>(),
          "a label is not one of the model's tokens");
  // What follows a row's last label is padding.
  const torch::Tensor is_token = is_labelled.flip(1).cumsum(1).flip(1).gt(0);
  const Positions positions(
      config_,
      batch.contains("position_ids") ? host_copy(batch, "position_ids") : counting_from(0, tokens),
      is_token, device);
  if (is_training() && at::GradMode::is_enabled()) count_work(is_token, labels.numel(), positions);
  torch::Tensor states = decode(tokens, positions, nullptr).flatten(0, 1);
  // The output layer is the costliest, and prompts and padding have no use for it.
  if (labels.numel() < tokens.numel()) states = states.index_select(0, to_device(labelled, device));
  return {.loss_sum = operations().linear_cross_entropy(
              states, head_.weights, to_device(labels, device), config_.logit_cap,
              logit_rows(config_, labels.numel(), device.is_cpu())),
          .count = labels.numel()};
}

torch::Tensor LanguageModel::hidden(const torch::Tensor& tokens, const torch::Tensor& position_ids,
                                    std::vector<KvCache>* cache) const {
  if (cache != nullptr) cache->resize(layers_.size());
  const std::int64_t start = cache == nullptr ? 0 : cache->front().length();
  const torch::Tensor ids =
      position_ids.defined() ? position_ids.cpu() : counting_from(start, tokens);
  return decode(tokens, {config_, ids, {}, tokens.device()}, cache);
}

torch::Tensor LanguageModel::logits(const torch::Tensor& hidden) const {
  return soft_capped(operations().project(hidden, {&head_}, false).to(torch::kFloat),
                     config_.logit_cap);
}

torch::Tensor LanguageModel::decode(const torch::Tensor& tokens, const Positions& positions,
                                    std::vector<KvCache>* cache) const {
  torch::Tensor residual = embed(tokens, positions);
  for (std::size_t index = 0; index < layers_.size(); ++index) {
    if (recomputes_layers_ && cache == nullptr) {
      const auto layer = [this, index, positions](const torch::Tensor& input) {
        return apply_layer(index, input, positions, nullptr);
      };
      residual = recomputed(layer, residual, layers_[index].parameters);
    } else {
      residual =
          apply_layer(index, residual, positions, cache == nullptr ? nullptr : &(*cache)[index]);
    }
  }
  return normalize(residual, final_norm_);
}

torch::Tensor LanguageModel::embed(const torch::Tensor& tokens, const Positions& positions) const {
  // A sparse gradient is added straight to the output layer's, and saves a table of zeros.
  const bool is_sparse = &operations() == &fused_operations() && config_.is_tied &&
                         tokens.numel() * 4 < config_.vocab_size;
  torch::Tensor embedded = torch::embedding(token_embedding_, tokens, config_.padding_token,
                                            /*scale_grad_by_freq=*/false, is_sparse)
                               .to(torch::kFloat);
  if (config_.family->is_gemma) return embedded * std::sqrt(config_.hidden_size);
  if (!position_embedding_.defined()) return embedded;
  return operations().drop(embedded + torch::embedding(position_embedding_, positions.ids()),
                           is_training() ? config_.embedding_dropout : 0);
}

torch::Tensor LanguageModel::apply_layer(std::size_t index, const torch::Tensor& input,
                                         const Positions& positions, KvCache* cache) const {
  const Layer& layer = layers_[index];
  const Operations& ops = operations();
  const double dropout =
      is_training() && config_.family->has_residual_dropout ? config_.residual_dropout : 0;

  torch::Tensor x = normalize(input, layer.attention_norm);
  x = ops.project(x, layer.attention_inputs, is_training());
  x = attend(index, std::move(x), positions, cache);
  x = ops.project(x, layer.attention_output, is_training());
  const torch::Tensor attended =
      input + ops.drop(normalize(x, layer.attention_output_norm), dropout);

  x = normalize(attended, layer.mlp_norm);
  x = ops.project(x, layer.mlp_inputs, is_training());
  x = ops.activate(x, config_.activation, /*is_gated=*/!config_.family->is_gpt2);
  x = ops.project(x, layer.mlp_output, is_training());
  return attended + ops.drop(normalize(x, layer.mlp_output_norm), dropout);
}

torch::Tensor LanguageModel::attend(std::size_t index, torch::Tensor heads,
                                    const Positions& positions, KvCache* cache) const {
  const Layer& layer = layers_[index];
  const bool is_sliding = config_.is_sliding[index];
  const auto& [rotation, first_keys] = positions.of(is_sliding);
  const AttentionSettings settings{.heads = config_.heads,
                                   .kv_heads = config_.kv_heads,
                                   .head_dim = config_.head_dim,
                                   .scale = config_.attention_scale(index),
                                   .cap = config_.score_cap,
                                   .dropout = is_training() ? config_.attention_dropout : 0,
                                   .first_keys = first_keys,
                                   .examples = positions.examples(),
                                   .window = is_sliding ? config_.window : 0};
  if (layer.query_norm.scale.defined()) {
    const auto normalized = [&](const torch::Tensor& part, const Norm& norm) {
      return normalize(part.unflatten(2, {-1, norm.scale.numel()}), norm).flatten(2).type_as(part);
    };
    const TensorList parts =
        heads.split_with_sizes({config_.query_size(), config_.kv_size(), config_.kv_size()}, 2);
    heads = torch::cat(
        {normalized(parts[0], layer.query_norm), normalized(parts[1], layer.key_norm), parts[2]},
        2);
  }
  if (rotation.cosines.defined()) heads = operations().rotate(heads, rotation, settings);
  if (cache != nullptr) cache->append(heads, settings);
  if (cache != nullptr && cache->length() > heads.size(1)) return cache->attend(heads, settings);
  return operations().attend(heads, settings);
}

torch::Tensor LanguageModel::normalize(const torch::Tensor& input, Norm norm) const {
  if (!norm.scale.defined()) return input;
  if (config_.family->is_gemma) norm.scale = norm.scale + 1;
  return operations().normalize(input, norm);
}

// A product costs two operations for each weight and token. The backward pass repeats it for the
// input's gradient, and once more if the weights are trained.
void LanguageModel::count_work(const torch::Tensor& is_token, std::int64_t labels,
                               const Positions& positions) {
  const auto operations_of = [](const torch::Tensor& weights) {
    return weights.defined() ? (weights.requires_grad() ? 6 : 4) * weights.numel() : 0;
  };
  const auto tokens = is_token.sum().item<std::int64_t>();
  std::int64_t count = operations_of(head_.weights) * labels;
  for (const std::unique_ptr<Projection>& layer : projections_) {
    count += tokens * (operations_of(layer->weights) + operations_of(layer->lora_a) +
                       operations_of(layer->lora_b));
  }
  const torch::Tensor ends = torch::arange(1, is_token.size(1) + 1);
  for (const bool is_sliding : {false, true}) {
    const std::int64_t layers = std::ranges::count(config_.is_sliding, is_sliding);
    if (layers == 0) continue;
    const torch::Tensor keys = (ends - positions.of(is_sliding).first_keys) * is_token;
    // Attention has two products forward and four backward.
    count += 12 * layers * config_.query_size() * keys.sum().item<std::int64_t>();
  }
  work_.tokens += static_cast<double>(tokens);
  work_.operations += static_cast<double>(count);
}

}  // namespace waypost::trainer
