// The elementwise functions that layers.cpp and attention share. Like vectors-inl.hpp, which
// must come first, this file is included inside each instruction set's namespace.

/// Computes e^x for x up to 0, to about 2e-7. Below -60 it returns 0, which keeps denormals, and
/// their slow arithmetic, out of the products that follow.
HWY_INLINE Vector exponential(Vector x) {
  // Adding this leaves the nearest whole number in the lowest bits.
  const Vector shifter = splat(0x1.8p23F);
  const Vector shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), shifter);
  const Vector twos = shifted - shifter;
  // ln 2 in two parts, of which the first is exact when it is multiplied.
  const Vector rest = hn::NegMulAdd(twos, splat(1.428606765e-6F),
                                    hn::NegMulAdd(twos, splat(45'426.0F / 65'536), x));
  Vector series = splat(1.0F / 720);
  HWY_UNROLL(6)
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = hn::MulAdd(series, rest, splat(term));
  const auto power =
      hn::Add(hn::ShiftLeft<23>(hn::BitCast(words, shifted)), hn::BitCast(words, splat(1)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-60)), series * hn::BitCast(floats, power));
}

/// Limits `x` smoothly to ±`cap`, as Gemma does with its scores and logits.
HWY_INLINE Vector soft_cap(Vector x, float cap) {
  return hn::CallTanh(floats, x * splat(1 / cap)) * splat(cap);
}

/// Returns the derivative of `soft_cap`, given its value.
HWY_INLINE Vector soft_cap_slope(Vector capped, float cap) {
  return hn::NegMulAdd(capped * capped, splat(1 / (cap * cap)), splat(1));
}

/// MurmurHash3's last step.
HWY_INLINE hn::Vec<Words> murmur_mix(hn::Vec<Words> bits) {
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(words, 0x85EBCA6BU));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<13>(bits)), hn::Set(words, 0xC2B2AE35U));
  return hn::Xor(bits, hn::ShiftRight<16>(bits));
}

/// Returns dropout's factors for `lanes` elements from `index` on: 0 with this probability, and
/// otherwise 1 / (1 - probability). Each factor depends only on the seed and its own index.
HWY_INLINE Vector dropout_factors(double probability, std::uint64_t seed, std::uint64_t index) {
  const auto threshold =
      hn::Set(words, static_cast<std::uint32_t>(std::min(probability * 0x1p32, 0x1p32 - 1)));
  const auto key = hn::Set(words, static_cast<std::uint32_t>((seed >> 32U) + (index >> 32U)));
  const auto bits = murmur_mix(
      hn::Xor(murmur_mix(hn::Iota(words, static_cast<std::uint32_t>(seed + index))), key));
  const Vector kept = splat(probability < 1 ? static_cast<float>(1 / (1 - probability)) : 0);
  return hn::IfThenZeroElse(hn::RebindMask(floats, hn::Lt(bits, threshold)), kept);
}
