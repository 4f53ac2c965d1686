// Saves an optimizer's state in a checkpoint, and reads it back for any number of ranks.
//
// A fused optimizer's tensors are named `INDEX/PART`, by the index of their parameter. Without
// sharding, one file has them whole. With sharding, each rank's file has its flat slices, and a
// tensor `slices` with two numbers for each parameter: the slice's first element, and the size of
// the whole parameter.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <waypost/trainer/data.hpp>

namespace waypost::trainer {

/// An optimizer's part of a checkpoint. A fused optimizer fills `tensors` with its live state, and
/// any other fills `archive` with the bytes that LibTorch serializes.
struct OptimizerState {
  Tensors tensors;
  std::string archive;
};

void write_optimizer_state(const OptimizerState& state, const std::filesystem::path& folder);

/// The elements of one parameter that this rank's optimizer updates.
struct OwnElements {
  /// The parameter, or its slice.
  torch::Tensor tensor;
  std::int64_t first = 0;
  std::int64_t whole_size = 0;
};

/// Adds the tensor `slices` to a sharded optimizer's state.
void describe_slices(const std::vector<OwnElements>& parameters, Tensors& state);

/// Returns the state for these parameters, from the folders of all ranks that saved it. It begins
/// with the folder at index `nearest`, and opens only as many as it needs. Throws `invalid` if the
/// state is for other parameters.
Tensors read_fused_state(const std::vector<std::filesystem::path>& shards, std::size_t nearest,
                         const std::vector<OwnElements>& parameters);

}  // namespace waypost::trainer
