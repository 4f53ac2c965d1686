#include "trainer/fused/memory_pool.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <vector>

#include <c10/core/CPUAllocator.h>
#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/mutex.hpp"
#include "store/base/text.hpp"

namespace waypost::trainer::fused {
namespace {

/// A header precedes each block. It holds the block's size, and keeps LibTorch's alignment.
constexpr std::size_t header_bytes = 64;
constexpr std::size_t mapped_bytes_min = store::mebibyte;

/// Rounds up to one of sixteen sizes for each power of two, so that uneven batches share blocks.
std::size_t block_bytes_for(std::size_t bytes) {
  const std::size_t unit = std::max(std::bit_floor(bytes) / 16, header_bytes);
  return ((bytes + unit - 1) / unit * unit) + header_bytes;
}

char* take_from_system(std::size_t bytes) {
  if (bytes < mapped_bytes_min) return static_cast<char*>(std::aligned_alloc(header_bytes, bytes));
  void* const block =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  madvise(block, bytes, MADV_HUGEPAGE);
  return static_cast<char*>(block);
}

void give_to_system(char* block, std::size_t bytes) {
  if (bytes < mapped_bytes_min) {
    std::free(block);
  } else {
    munmap(block, bytes);
  }
}

class Pool : public c10::Allocator {
 public:
  /// Never destroyed, since tensors are freed during `exit` too.
  static Pool& instance() {
    static Pool* const pool = new Pool;
    return *pool;
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    void* const data = bytes == 0 ? nullptr : take(block_bytes_for(bytes)) + header_bytes;
    return {data, data, release, c10::Device(c10::kCPU)};
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  std::uint64_t misses() {
    const store::MutexLock lock(mutex_);
    return misses_;
  }

 private:
  struct FreeList {
    std::vector<char*> blocks;
    std::uint64_t last_used = 0;
  };

  char* take(std::size_t bytes) {
    const store::MutexLock lock(mutex_);
    FreeList& free_list = free_lists_[bytes];
    free_list.last_used = ++allocations_;
    char* block = nullptr;
    if (free_list.blocks.empty()) {
      block = take_new(bytes);
    } else {
      block = free_list.blocks.back();
      free_list.blocks.pop_back();
    }
    in_use_ += bytes;
    most_in_use_ = std::max(most_in_use_, in_use_);
    return block;
  }

  char* take_new(std::size_t bytes) REQUIRES(mutex_) {
    ++misses_;
    const std::size_t most = std::max(most_in_use_, in_use_ + bytes);
    while (held_ + bytes > most + (most / 4) + (64 * store::mebibyte)) {
      auto& [size, stalest] = *std::ranges::min_element(free_lists_, {}, [](const auto& one) {
        return std::pair(one.second.blocks.empty(), one.second.last_used);
      });
      give_to_system(stalest.blocks.back(), size);
      stalest.blocks.pop_back();
      held_ -= size;
    }
    char* const block = take_from_system(bytes);
    if (block == nullptr) {
      throw Error(ErrorKind::invalid,
                  store::concat("there is no memory for a tensor of ", store::format_bytes(bytes),
                                "; lower batch_size or model.context"));
    }
    held_ += bytes;
    *reinterpret_cast<std::size_t*>(block) = bytes;
    return block;
  }

  static void release(void* data) {
    if (data == nullptr) return;
    char* const block = static_cast<char*>(data) - header_bytes;
    const std::size_t bytes = *reinterpret_cast<std::size_t*>(block);
    Pool& pool = instance();
    const store::MutexLock lock(pool.mutex_);
    pool.free_lists_[bytes].blocks.push_back(block);
    pool.in_use_ -= bytes;
  }

  store::Mutex mutex_;
  /// The free lists, by the size of their blocks.
  std::map<std::size_t, FreeList> free_lists_ GUARDED_BY(mutex_);
  std::size_t held_ GUARDED_BY(mutex_) = 0;
  std::size_t in_use_ GUARDED_BY(mutex_) = 0;
  std::size_t most_in_use_ GUARDED_BY(mutex_) = 0;
  std::uint64_t allocations_ GUARDED_BY(mutex_) = 0;
  std::uint64_t misses_ GUARDED_BY(mutex_) = 0;
};

}  // namespace

void pool_tensor_memory() { c10::SetCPUAllocator(&Pool::instance()); }

std::uint64_t pool_misses() { return Pool::instance().misses(); }

}  // namespace waypost::trainer::fused
