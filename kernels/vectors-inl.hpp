// What the kernels share for one instruction set. It has no guard: each includes it inside the
// namespace that Highway compiles anew for each set.

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Vector = hn::Vec<Floats>;

inline constexpr Floats floats;
inline constexpr Words words;
inline constexpr std::size_t lanes = hn::MaxLanes(floats);

HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }

/// Bits whose upper half is the nearest bf16, or the even one of two. A NaN stays one.
HWY_INLINE hn::Vec<Words> with_bf16_rounding(Vector values) {
  const auto bits = hn::BitCast(words, values);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto rounded = hn::Add(hn::Add(bits, is_odd), hn::Set(words, 0x7FFF));
  return hn::Or(rounded, hn::VecFromMask(words, hn::RebindMask(words, hn::IsNaN(values))));
}

/// Some floats at one place in several rows: a whole vector of them, or the last few.
template <bool is_whole>
struct LaneRange {
  /// What lies past the end reads as `fill`.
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

template <typename Work>
HWY_INLINE void for_each_vector(std::size_t size, const Work& work) {
  std::size_t at = 0;
  for (; at + lanes <= size; at += lanes) work(LaneRange<true>{at, lanes});
  if (at < size) work(LaneRange<false>{at, size - at});
}
