// Keeps the memory of freed CPU tensors for the next ones. Otherwise each step would get its large
// tensors from the kernel anew, one page fault at a time.
#pragma once

#include <cstdint>

namespace waypost::trainer::fused {

/// Makes the pool LibTorch's CPU allocator, for the whole process. The pool holds at most a quarter
/// more than was ever in use at once, plus 64 MiB.
void pool_tensor_memory();

/// Returns how often the pool has had to ask the system for memory.
std::uint64_t pool_misses();

}  // namespace waypost::trainer::fused
