#include "trainer/distributed/buckets.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "trainer/base/messages.hpp"

namespace waypost::trainer {
namespace {

/// A bucket is closed once it has an eighth of the model, so that a small model overlaps too.
constexpr std::int64_t buckets_wanted = 8;
constexpr std::int64_t bucket_elements_min = 1 << 14;
constexpr std::int64_t bucket_elements_max = 1 << 23;
/// Slots and parts start at multiples of this, so that the optimizer can use vector loads.
constexpr std::int64_t slot_alignment = 16;

std::int64_t rounded_up_to(std::int64_t number, std::int64_t multiple) {
  return (number + multiple - 1) / multiple * multiple;
}

void divide_among_ranks(Bucket& bucket, int rank, int ranks, bool shards) {
  bucket.size = rounded_up_to(std::max<std::int64_t>(bucket.size, 1), slot_alignment * ranks);
  bucket.part_size = bucket.size / ranks;
  bucket.part_offset = bucket.part_size * rank;
  for (Slot& slot : bucket.slots) {
    const std::int64_t start = bucket.part_offset - slot.offset;
    const std::int64_t size = slot.parameter.numel();
    slot.own_first = std::clamp<std::int64_t>(start, 0, size);
    slot.own_count = std::clamp<std::int64_t>(start + bucket.part_size, 0, size) - slot.own_first;
    slot.own_offset = slot.own_count > 0 ? slot.own_first - start : 0;
    if (!shards) continue;
    require(
        slot.parameter.is_contiguous(),
        "optimizer.shard needs contiguous parameters; turn it off, or do without channels_last");
    slot.slice = slot.parameter.detach().view(-1).narrow(0, slot.own_first, slot.own_count);
    slot.slice = slot.slice.detach().requires_grad_();
  }
}

}  // namespace

std::vector<Bucket> plan_buckets(const std::vector<torch::Tensor>& parameters, int rank, int ranks,
                                 bool shards) {
  std::int64_t elements = 0;
  for (const torch::Tensor& parameter : parameters) elements += parameter.numel();
  const std::int64_t size_wanted =
      std::clamp(elements / buckets_wanted, bucket_elements_min, bucket_elements_max);
  std::vector<Bucket> buckets;
  std::map<torch::Dtype, Bucket> open;
  for (const torch::Tensor& parameter : std::views::reverse(parameters)) {
    Bucket& bucket = open[parameter.scalar_type()];
    bucket.slots.push_back({.parameter = parameter, .offset = bucket.size});
    bucket.size += rounded_up_to(parameter.numel(), slot_alignment);
    if (bucket.size >= size_wanted) buckets.push_back(std::exchange(bucket, {}));
  }
  for (auto& [type, bucket] : open) {
    if (!bucket.slots.empty()) buckets.push_back(std::move(bucket));
  }
  for (Bucket& bucket : buckets) divide_among_ranks(bucket, rank, ranks, shards);
  return buckets;
}

}  // namespace waypost::trainer
