// Tunes glibc's allocator for training, which frees and allocates the same tensors in every step.
#pragma once

#include <malloc.h>

namespace waypost::trainer {

/// Makes the process keep freed memory for later allocations. By default glibc gives large blocks
/// back to the kernel, and each step would get them anew, one page fault at a time. This affects
/// the whole process, so a program calls it, and the library never does.
inline void keep_freed_memory() {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
}

}  // namespace waypost::trainer
