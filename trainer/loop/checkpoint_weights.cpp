#include "trainer/loop/checkpoint_weights.hpp"

#include <algorithm>
#include <cmath>

#include <torch/utils.h>
#include <waypost/trainer/safetensors.hpp>

#include "store/base/files.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/base/rounding.hpp"
#include "trainer/loop/checkpoint_files.hpp"

namespace waypost::trainer {
namespace {

/// Unlike `isfinite`, this makes no tensor of the same size.
bool is_all_finite(const torch::Tensor& tensor) {
  if (tensor.numel() == 0 || tensor.is_complex()) return tensor.isfinite().all().item<bool>();
  const auto [least, most] = tensor.detach().aminmax();
  return std::isfinite(least.item<double>()) && std::isfinite(most.item<double>());
}

bool is_saved_in_halves(const torch::Tensor& weights, const torch::Tensor& result) {
  return weights.scalar_type() == torch::kFloat && result.scalar_type() == torch::kBFloat16;
}

}  // namespace

void save_weights(const SavedModel& model, const Tensors& weights, const Path& checkpoint) {
  Tensors results = weights;
  Tensors exact;
  for (const auto& [name, type] : model.types) {
    if (!weights.contains(name) || weights.at(name).scalar_type() == type) continue;
    const torch::Tensor& tensor = weights.at(name);
    results[name] = tensor.to(torch::kMeta, type);
    exact[name] =
        is_saved_in_halves(tensor, results[name]) ? tensor.to(torch::kMeta, torch::kInt16) : tensor;
  }
  save_safetensors(results, store::safe_join(checkpoint, model.weights_file),
                   [&](const std::string& name) {
                     return rounded_stochastically(weights.at(name), results[name].scalar_type());
                   });
  if (exact.empty()) return;
  save_safetensors(exact, checkpoint / exact_weights_file, [&](const std::string& name) {
    const torch::Tensor& tensor = weights.at(name);
    return exact[name].is_meta() ? lower_halves_of(tensor) : tensor;
  });
}

void require_finite(const SavedModel& model, const Tensors& weights, std::int64_t step) {
  for (const auto& [name, tensor] : weights) {
    require(!model.weights.at(name).requires_grad() || is_all_finite(tensor), "the weights ", name,
            " are not finite at step ", step, "; try a lower optimizer.learning_rate");
  }
}

void require_same_tensors(const SavedModel& model, const Path& checkpoint) {
  const auto refuse = [](const std::string& difference) {
    throw Error(ErrorKind::invalid, concat("the experiment's checkpoint is of another model: ",
                                           difference, "; go back to that, or use another key"));
  };
  if (!store::is_present(checkpoint / model.weights_file))
    refuse("it has no " + model.weights_file);
  const SafetensorsFile file(checkpoint / model.weights_file);
  const std::vector<std::string> names = file.names();
  for (const std::string& name : names) {
    if (!model.weights.contains(name)) refuse("it has a tensor " + name);
  }
  for (const auto& [name, tensor] : model.weights) {
    if (!std::ranges::binary_search(names, name)) refuse("it has no tensor " + name);
    const std::vector<std::int64_t> shape = file.shape(name);
    if (tensor.sizes() != shape) refuse(c10::str(name, " has the shape ", c10::IntArrayRef(shape)));
  }
}

void load_weights(const SavedModel& model, const Path& checkpoint) {
  require_same_tensors(model, checkpoint);
  const SafetensorsFile results(checkpoint / model.weights_file);
  const Path exact_file = checkpoint / exact_weights_file;
  const SafetensorsFile exact =
      store::is_present(exact_file) ? SafetensorsFile(exact_file) : results;
  const std::vector<std::string> exact_names = exact.names();
  const torch::NoGradGuard no_gradients;
  for (const auto& [name, tensor] : model.weights) {
    const torch::Tensor saved =
        (std::ranges::binary_search(exact_names, name) ? exact : results).read(name);
    const bool is_lower_halves =
        saved.scalar_type() == torch::kInt16 && results.type(name) == torch::kBFloat16;
    tensor.copy_(is_lower_halves ? restored_from_halves(results.read(name), saved) : saved);
  }
}

}  // namespace waypost::trainer
