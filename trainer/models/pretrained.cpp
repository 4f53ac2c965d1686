#include "trainer/models/pretrained.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <waypost/trainer/safetensors.hpp>

#include "store/base/hash.hpp"

namespace waypost::trainer {
namespace {

/// Returns all permissions of the group, and likewise of others, if they cannot read the folder or
/// one of the files that a checkpoint is made from.
std::filesystem::perms permissions_withheld_by(const ModelFolder& folder) {
  using std::filesystem::perms;
  std::set<Path> sources = weight_files(folder.path);
  sources.insert(folder.path);
  for (const auto& [name, text] : folder.files) sources.insert(folder.path / name);
  perms withheld = perms::none;
  for (const Path& source : sources) {
    const perms given = std::filesystem::status(source).permissions();
    if ((given & perms::group_read) == perms::none) withheld |= perms::group_all;
    if ((given & perms::others_read) == perms::none) withheld |= perms::others_all;
  }
  return withheld;
}

/// A folder's tensors, across its shards. Each must be loaded exactly once.
class StoredWeights {
 public:
  StoredWeights(Path folder, WeightUse use) : folder_(std::move(folder)), use_(use) {
    for (const Path& path : weight_files(folder_)) {
      const SafetensorsFile file(path);
      for (const std::string& name : file.names()) {
        if (!unread_.emplace(name, file).second) refuse(name, "is in two shards");
      }
    }
  }

  torch::Tensor load_parameter(const std::string& name, const std::vector<std::int64_t>& shape) {
    auto found = unread_.find(name);
    // A model that was saved without its output layer has no prefix.
    if (found == unread_.end() && name != "lm_head.weight")
      found = unread_.find(name.substr(name.find('.') + 1));
    if (found == unread_.end()) refuse(name, "is missing");
    const auto& [stored_name, file] = *found;
    torch::Tensor weights =
        use_ == WeightUse::checked
            ? torch::zeros({}, file.type(stored_name)).expand(file.shape(stored_name))
            : file.read(stored_name);
    unread_.erase(found);
    if (!weights.is_floating_point()) refuse(name, "is quantized");
    if (weights.sizes() != shape) {
      refuse(name,
             c10::str("has the shape ", weights.sizes(), " and not ", c10::IntArrayRef(shape)));
    }
    if (use_ == WeightUse::checked) return weights;
    hasher_.add({static_cast<const char*>(weights.const_data_ptr()), weights.nbytes()});
    types_[name] = weights.scalar_type();
    if (use_ == WeightUse::hashed) return weights.new_zeros({1}).expand(shape);
    return weights.to(held_type(name, weights));
  }

  /// Throws if the model had no use for a tensor. It tolerates what older files also hold: masks,
  /// rotary frequencies and a copy of the tied output layer.
  void require_all_loaded(const torch::Tensor& embedding) const {
    for (const auto& [name, file] : unread_) {
      if (name == "lm_head.weight") {
        if (use_ != WeightUse::checked &&
            !file.read(name).to(embedding.scalar_type()).equal(embedding))
          refuse(name, "differs from the embedding, though tie_word_embeddings is true");
      } else if (!name.ends_with(".attn.bias") && !name.ends_with(".attn.masked_bias") &&
                 !name.ends_with(".inv_freq")) {
        refuse(name, "has no place in the model");
      }
    }
  }

  store::Hasher& hasher() { return hasher_; }
  /// Returns the type that each parameter was stored in.
  [[nodiscard]] const std::map<std::string, torch::Dtype>& types() const { return types_; }

 private:
  [[nodiscard]] torch::Dtype held_type(const std::string& name, const torch::Tensor& stored) const {
    if (stored.dim() < 2 || use_ == WeightUse::trained) return torch::kFloat;
    if (use_ == WeightUse::frozen_in_bf16) return torch::kBFloat16;
    if (use_ == WeightUse::frozen)
      return stored.element_size() == 2 ? stored.scalar_type() : torch::kFloat;
    // An embedding's gradient is a sum over many tokens, which bf16 would round away.
    const bool is_split = stored.scalar_type() == torch::kBFloat16 && layer_of(name).has_value();
    return is_split ? torch::kBFloat16 : torch::kFloat;
  }

  [[noreturn]] void refuse(const std::string& name, const std::string& fault) const {
    throw Error(ErrorKind::invalid,
                concat(folder_, ": the tensor ", store::in_quotes(name), " ", fault,
                       "; check that config.json belongs to these weights"));
  }

  Path folder_;
  WeightUse use_;
  std::map<std::string, SafetensorsFile> unread_;
  store::Hasher hasher_;
  std::map<std::string, torch::Dtype> types_;
};

}  // namespace

Pretrained load_pretrained(const ModelFolder& folder, WeightUse use) {
  StoredWeights stored(folder.path, use);
  const WeightSource source = std::bind_front(&StoredWeights::load_parameter, &stored);
  const auto model = std::make_shared<LanguageModel>(folder.config, source);
  if (use != WeightUse::hashed) stored.require_all_loaded(model->parameters().front().detach());
  model->to_save().files = folder.files;
  model->to_save().types = stored.types();
  model->to_save().withheld_permissions = permissions_withheld_by(folder);
  stored.hasher().add(folder.hashed_config);
  stored.hasher().add(folder.files.at("tokenizer.json"));
  return {model, stored.hasher().digest().hash};
}

std::shared_ptr<LanguageModel> make_untrained_gpt2(const Json& config) {
  constexpr double deviation = 0.02;
  const ModelConfig parsed = parse_model_config(config);
  // Each layer adds to the residual stream twice, and the sum should start at the same size.
  const double residual_deviation = deviation / std::sqrt(2.0 * static_cast<double>(parsed.layers));
  const auto draw = [&](const std::string& name, const std::vector<std::int64_t>& shape) {
    if (name.ends_with(".bias")) return torch::Tensor();
    if (shape.size() == 1) return torch::ones(shape);
    return torch::randn(shape) * (name.ends_with("c_proj.weight") ? residual_deviation : deviation);
  };
  auto model = std::make_shared<LanguageModel>(parsed, draw);
  model->to_save().files["config.json"] = config.dump(2) + "\n";
  return model;
}

}  // namespace waypost::trainer
