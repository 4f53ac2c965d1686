#pragma once

#include <cstdint>

namespace waypost::trainer::fused {

/// From here on, the memory of freed CPU tensors is kept for the next ones, in the whole process.
/// Otherwise each step gets its large tensors from the kernel anew, a page fault at a time. In
/// all, it holds a quarter more than was ever in use at once, and 64 MiB, at most.
void pool_tensor_memory();

/// How often the pool has had to ask the system.
std::uint64_t pool_misses();

}  // namespace waypost::trainer::fused
