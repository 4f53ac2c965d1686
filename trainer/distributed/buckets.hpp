// Groups the trained parameters into buckets, which are the flat tensors that travel between ranks.
// A bucket has one equal part for each rank. With sharding, that part is the rank's shard of it.
#pragma once

#include <cstdint>
#include <vector>

#include <torch/types.h>

namespace waypost::trainer {

/// One parameter's place in its bucket.
struct Slot {
  /// Returns the parameter's place in a tensor that holds the bucket, in the parameter's shape.
  [[nodiscard]] torch::Tensor view_in(const torch::Tensor& bucket) const {
    return bucket.narrow(0, offset, parameter.numel()).view(parameter.sizes());
  }

  torch::Tensor parameter;
  std::int64_t offset = 0;
  /// The parameter's elements in this rank's part: the index of the first in the parameter, its
  /// index in the part, and their number, which may be 0.
  std::int64_t own_first = 0;
  std::int64_t own_offset = 0;
  std::int64_t own_count = 0;
  /// With sharding, the flat view of those elements that the optimizer updates.
  torch::Tensor slice{};
};

/// Its parameters have one type.
struct Bucket {
  [[nodiscard]] torch::Tensor allocate() const {
    return torch::empty({size}, slots.front().parameter.options());
  }

  /// Returns this rank's part of a tensor that holds the bucket.
  [[nodiscard]] torch::Tensor own_part_of(const torch::Tensor& bucket) const {
    return bucket.narrow(0, part_offset, part_size);
  }

  std::vector<Slot> slots{};
  std::int64_t size = 0;
  std::int64_t part_offset = 0;
  std::int64_t part_size = 0;
};

/// Returns the buckets in the order in which a backward pass fills them, if `parameters` are in the
/// model's order. With `shards`, it makes the slices, and throws `invalid` if it cannot.
std::vector<Bucket> plan_buckets(const std::vector<torch::Tensor>& parameters, int rank, int ranks,
                                 bool shards);

}  // namespace waypost::trainer
