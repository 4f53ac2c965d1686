// Tunes glibc's allocator for training, which frees and allocates the same tensors in every step.
#pragma once

#include <malloc.h>

#include <cstdlib>
#include <memory>

#include <c10/core/CPUAllocator.h>

namespace waypost::trainer {

/// Aligns tensors inside blocks from `malloc`. LibTorch's own allocator calls `posix_memalign`,
/// which cannot reuse the block of a freed tensor for another of the same size, so the heap grows.
class TensorAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    constexpr std::size_t alignment = 64;
    std::size_t room = bytes + alignment;
    auto* const block = static_cast<void**>(std::malloc(sizeof(void*) + room));
    TORCH_CHECK(block != nullptr, "can't allocate memory for a tensor of ", bytes, " bytes");
    void* data = static_cast<void*>(block + 1);
    std::align(alignment, bytes, data, room);
    // oneDNN frees by the data's address alone, so the block's address is kept just before it.
    static_cast<void**>(data)[-1] = static_cast<void*>(block);
    return {data, data, release, c10::kCPU};
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  static void release(void* data) {
    if (data != nullptr) std::free(static_cast<void**>(data)[-1]);
  }
};

/// Makes the process keep freed memory for later allocations. By default glibc gives large blocks
/// back to the kernel, and each step would get them anew, one page fault at a time. This affects
/// the whole process, so a program calls it, and the library never does.
inline void keep_freed_memory() {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  static TensorAllocator allocator;
  c10::SetCPUAllocator(&allocator, /*priority=*/1);
}

}  // namespace waypost::trainer
