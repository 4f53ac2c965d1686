// Allocates the vectors that readers decode a long series into.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <vector>

#include "store/base/limits.hpp"

namespace waypost::store {

/// Reserves room for `count` items, and asks the kernel for huge pages, because faulting the memory
/// in page by page takes longer than decoding the series. If the kernel declines, this is just
/// `reserve`.
template <typename Item>
void reserve_large(std::vector<Item>& items, std::size_t count) {
  constexpr std::size_t huge_page_bytes = 2 * mebibyte;
  items.reserve(count);
  void* start = items.data();
  std::size_t bytes = count * sizeof(Item);
  if (std::align(huge_page_bytes, huge_page_bytes, start, bytes) != nullptr) {
    madvise(start, bytes - (bytes % huge_page_bytes), MADV_HUGEPAGE);
  }
}

}  // namespace waypost::store
