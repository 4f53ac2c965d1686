#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <vector>

namespace waypost::kernels {

/// Calls `work(first, end)` on any threads, for ranges that together cover 0 to `count` once, and
/// returns when all are done. The caller lends its own pool, so two pools never compete.
using ParallelFor = std::function<void(
    std::size_t count, const std::function<void(std::size_t first, std::size_t end)>& work)>;

struct Block {
  std::size_t tensor = 0;
  std::size_t offset = 0;
  std::size_t size = 0;
};

/// Cuts tensors into the units of work. The cuts depend on the sizes alone, so no result depends
/// on the number of threads.
template <typename Tensors, typename SizeOf>
std::vector<Block> cut_into_blocks(const Tensors& tensors, SizeOf size_of) {
  constexpr std::size_t block_size = 4096;
  std::vector<Block> blocks;
  for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    const std::size_t size = std::invoke(size_of, tensors[tensor]);
    for (std::size_t offset = 0; offset < size; offset += block_size) {
      blocks.push_back({tensor, offset, std::min(block_size, size - offset)});
    }
  }
  return blocks;
}

}  // namespace waypost::kernels
