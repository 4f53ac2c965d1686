#include "trainer/loop/optimizer_files.hpp"

#include <algorithm>
#include <numeric>

#include <waypost/trainer/safetensors.hpp>

#include "store/base/files.hpp"
#include "store/base/text.hpp"
#include "trainer/loop/checkpoint_files.hpp"
#include "trainer/loop/training_state.hpp"

namespace waypost::trainer {
namespace {

constexpr const char* slices_name = "slices";

/// Copies what one file has of these parameters' state. Returns by how many elements that changes
/// the number that are still missing, which each new tensor in `state` raises.
std::int64_t read_overlaps(const SafetensorsFile& file, const std::vector<OwnElements>& parameters,
                           Tensors& state) {
  const std::vector<std::string> names = file.names();
  const bool is_sharded = std::ranges::binary_search(names, std::string(slices_name));
  const torch::Tensor slices = is_sharded ? file.read(slices_name) : torch::Tensor();
  std::int64_t change = 0;
  for (const std::string& name : names) {
    const auto index = store::parse_number<std::int64_t>(name.substr(0, name.find('/')));
    if (!index) {
      if (name != slices_name) state[name] = file.read(name);
      continue;
    }
    if (*index < 0 || *index >= std::ssize(parameters)) refuse_change("other parameters");
    const OwnElements& own = parameters[static_cast<std::size_t>(*index)];
    const std::int64_t count = c10::multiply_integers(file.shape(name));
    const std::int64_t first = is_sharded ? slices[*index][0].item<std::int64_t>() : 0;
    if ((is_sharded ? slices[*index][1].item<std::int64_t>() : count) != own.whole_size)
      refuse_change("other parameters");
    if (!state.contains(name)) {
      state[name] = torch::empty(own.tensor.sizes(), file.type(name));
      change += own.tensor.numel();
    }
    const std::int64_t start = std::max(first, own.first);
    const std::int64_t overlap = std::min(first + count, own.first + own.tensor.numel()) - start;
    if (overlap <= 0) continue;
    state[name]
        .view(-1)
        .narrow(0, start - own.first, overlap)
        .copy_(file.read(name).view(-1).narrow(0, start - first, overlap));
    change -= overlap;
  }
  return change;
}

}  // namespace

void write_optimizer_state(const OptimizerState& state, const Path& folder) {
  if (state.archive.empty()) {
    save_safetensors(state.tensors, folder / fused_state_file);
  } else {
    store::write_synced(folder / archived_state_file, state.archive);
  }
}

void describe_slices(const std::vector<OwnElements>& parameters, Tensors& state) {
  std::vector<std::int64_t> numbers;
  for (const OwnElements& own : parameters)
    numbers.insert(numbers.end(), {own.first, own.whole_size});
  state[slices_name] = torch::tensor(numbers, torch::kLong).view({-1, 2});
}

Tensors read_fused_state(const std::vector<Path>& shards, std::size_t nearest,
                         const std::vector<OwnElements>& parameters) {
  std::vector<std::size_t> order(shards.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](std::size_t one) { return std::max(one, nearest) - std::min(one, nearest); });
  Tensors state;
  std::int64_t missing = 0;
  for (const std::size_t index : order) {
    missing += read_overlaps(SafetensorsFile(shards[index] / fused_state_file), parameters, state);
    if (missing == 0) return state;
  }
  throw Error(ErrorKind::damaged,
              "the checkpoint's shards lack a part of the optimizer's state; "
              "take an earlier one with checkpoint.resume_from=STEP");
}

}  // namespace waypost::trainer
