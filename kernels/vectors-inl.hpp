// The SIMD types and helpers that the CPU kernels share. Highway compiles each kernel's source once
// for each instruction set, in a namespace of its own, and picks one at run time. Each source
// includes this file inside that namespace, so it has no include guard.

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Vector = hn::Vec<Floats>;

inline constexpr Floats floats;
inline constexpr Words words;
inline constexpr std::size_t lanes = hn::MaxLanes(floats);

HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }

/// Returns bits whose upper half is the nearest bf16, with ties to even. A NaN stays a NaN.
HWY_INLINE hn::Vec<Words> with_bf16_rounding(Vector values) {
  const auto bits = hn::BitCast(words, values);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto rounded = hn::Add(hn::Add(bits, is_odd), hn::Set(words, 0x7FFF));
  return hn::Or(rounded, hn::VecFromMask(words, hn::RebindMask(words, hn::IsNaN(values))));
}

/// The elements from `at` on that one vector covers: a whole vector's worth, or the last `count`.
/// The same range can be loaded from and stored to several rows.
template <bool is_whole>
struct LaneRange {
  /// Lanes past the end of the range read as `fill`.
  HWY_INLINE Vector load(const float* row, float fill = 0) const {
    return is_whole ? hn::LoadU(floats, row + at)
                    : hn::LoadNOr(splat(fill), floats, row + at, count);
  }
  HWY_INLINE void store(float* row, Vector values) const {
    is_whole ? hn::StoreU(values, floats, row + at) : hn::StoreN(values, floats, row + at, count);
  }

  std::size_t at;
  std::size_t count;
};

/// Calls `work` with a `LaneRange` for each whole vector of `size` elements, and then for the tail.
template <typename Work>
HWY_INLINE void for_each_vector(std::size_t size, const Work& work) {
  std::size_t at = 0;
  for (; at + lanes <= size; at += lanes) work(LaneRange<true>{at, lanes});
  if (at < size) work(LaneRange<false>{at, size - at});
}
