#pragma once

#include <cstddef>

namespace waypost::kernels {

/// `memcpy` for bytes that will not be read soon. They go past the cache, which saves reading the
/// destination first and leaves the cache to its owner.
void copy_past_cache(void* to, const void* from, std::size_t bytes);

}  // namespace waypost::kernels
