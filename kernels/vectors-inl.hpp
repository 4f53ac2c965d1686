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

/// Loads `lanes` numbers of the type `float`, `hwy::bfloat16_t` or `hwy::float16_t`.
template <typename Element>
HWY_INLINE Vector load_widened(const Element* from) {
  if constexpr (std::is_same_v<Element, float>) {
    return hn::LoadU(floats, from);
  } else {
    return hn::PromoteTo(floats, hn::LoadU(hn::Rebind<Element, Floats>(), from));
  }
}

/// Loads the first `count` numbers, or `lanes` if there are more, and fills up with zeros.
template <typename Element>
HWY_NOINLINE Vector load_widened(const Element* from, std::size_t count) {
  if constexpr (std::is_same_v<Element, float>) {
    return hn::LoadN(floats, from, count);
  } else {
    return hn::PromoteTo(floats, hn::LoadN(hn::Rebind<Element, Floats>(), from, count));
  }
}

/// Transposes a square of `lanes` × `lanes` numbers.
HWY_INLINE void transpose(std::array<Vector, lanes>& square) {
  HWY_UNROLL(4)
  for (std::size_t interleaved = 1; interleaved < lanes; interleaved *= 2) {
    const std::array<Vector, lanes> before = square;
    HWY_UNROLL(8)
    for (std::size_t row = 0; row < lanes / 2; ++row) {
      const Vector partner = before[row + (lanes / 2)];
      square[2 * row] = hn::InterleaveWholeLower(floats, before[row], partner);
      square[(2 * row) + 1] = hn::InterleaveWholeUpper(floats, before[row], partner);
    }
  }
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
