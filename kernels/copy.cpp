#include "kernels/copy.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/copy.cpp"
#include <hwy/foreach_target.h>
// It must come first.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace waypost::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

void stream_bytes(std::uint8_t* to, const std::uint8_t* from, std::size_t bytes) {
  const hn::ScalableTag<std::uint8_t> tag;
  const std::size_t lanes = hn::Lanes(tag);
  std::size_t at = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % lanes);
  std::memcpy(to, from, at);
  for (; at + lanes <= bytes; at += lanes) hn::Stream(hn::LoadU(tag, from + at), tag, to + at);
  hwy::FlushStream();
  std::memcpy(to + at, from + at, bytes - at);
}

}  // namespace
}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace waypost::kernels {

HWY_EXPORT(stream_bytes);

void copy_past_cache(void* to, const void* from, std::size_t bytes) {
  HWY_DYNAMIC_DISPATCH(stream_bytes)(static_cast<std::uint8_t*>(to),
                                     static_cast<const std::uint8_t*>(from), bytes);
}

}  // namespace waypost::kernels
#endif
