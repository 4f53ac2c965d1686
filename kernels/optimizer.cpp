#include "kernels/optimizer.hpp"

#include <array>
#include <bit>
#include <numeric>
#include <vector>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/optimizer.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace waypost::kernels::HWY_NAMESPACE {
namespace {

#include "kernels/vectors-inl.hpp"

#undef WAYPOST_ARITHMETIC
#define WAYPOST_ARITHMETIC HWY_INLINE
#include "kernels/update-inl.hpp"

using Halves = hn::Rebind<std::uint16_t, Floats>;

#if HWY_TARGET == HWY_SSE2
// Without F16C, Highway's conversions know no NaN or infinity, so these are the compiler's.
HWY_INLINE Vector from_fp16(hn::Vec<Halves> bits) {
  std::array<std::uint16_t, lanes> given{};
  std::array<float, lanes> values{};
  hn::StoreU(bits, Halves(), given.data());
  for (std::size_t lane = 0; lane < lanes; ++lane)
    values[lane] = std::bit_cast<_Float16>(given[lane]);
  return hn::LoadU(floats, values.data());
}

HWY_INLINE hn::Vec<Halves> to_fp16(Vector values) {
  std::array<float, lanes> given{};
  std::array<std::uint16_t, lanes> bits{};
  hn::StoreU(values, floats, given.data());
  for (std::size_t lane = 0; lane < lanes; ++lane)
    bits[lane] = std::bit_cast<std::uint16_t>(static_cast<_Float16>(given[lane]));
  return hn::LoadU(Halves(), bits.data());
}
#else
using Fp16s = hn::Rebind<hwy::float16_t, Floats>;

HWY_INLINE Vector from_fp16(hn::Vec<Halves> bits) {
  return hn::PromoteTo(floats, hn::BitCast(Fp16s(), bits));
}
HWY_INLINE hn::Vec<Halves> to_fp16(Vector values) {
  return hn::BitCast(Halves(), hn::DemoteTo(Fp16s(), values));
}
#endif

/// The `Lanes` of update-inl.hpp for one vector: a whole one from `at` on, or only `count`
/// elements.
template <bool is_whole>
struct VectorLanes {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
    return hn::MulAdd(a, b, c);
  }
  static HWY_INLINE Vector square_root(Vector a) { return hn::Sqrt(a); }
  static HWY_INLINE Vector max_of(Vector a, Vector b) { return hn::IfThenElse(hn::Gt(b, a), b, a); }

  template <typename Tag>
  HWY_INLINE hn::Vec<Tag> read(Tag tag, const void* buffer) const {
    const auto* const from = static_cast<const hn::TFromD<Tag>*>(buffer) + at;
    return is_whole ? hn::LoadU(tag, from) : hn::LoadN(tag, from, count);
  }

  template <typename Tag>
  HWY_INLINE void write(Tag tag, void* buffer, hn::Vec<Tag> values) const {
    auto* const to = static_cast<hn::TFromD<Tag>*>(buffer) + at;
    is_whole ? hn::StoreU(values, tag, to) : hn::StoreN(values, tag, to, count);
  }

  HWY_INLINE hn::Vec<Words> read_halves(const void* buffer) const {
    return hn::PromoteTo(words, read(Halves(), buffer));
  }

  /// Each of the values must be below 65,536.
  HWY_INLINE void write_halves(void* buffer, hn::Vec<Words> values) const {
    write(Halves(), buffer,
          hn::DemoteTo(Halves(), hn::BitCast(hn::RebindToSigned<Words>(), values)));
  }

  template <Storage storage>
  HWY_INLINE Vector load(const void* buffer) const {
    if constexpr (storage == Storage::fp32) {
      return read(floats, buffer);
    } else if constexpr (storage == Storage::bf16) {
      return hn::BitCast(floats, hn::ShiftLeft<16>(read_halves(buffer)));
    } else {
      return from_fp16(read(Halves(), buffer));
    }
  }

  template <Storage storage>
  HWY_INLINE void store(void* buffer, Vector values) const {
    if constexpr (storage == Storage::fp32) {
      write(floats, buffer, values);
    } else if constexpr (storage == Storage::bf16) {
      write_halves(buffer, hn::ShiftRight<16>(with_bf16_rounding(values)));
    } else {
      write(Halves(), buffer, to_fp16(values));
    }
  }

  HWY_INLINE Vector load_halves(const void* upper, const void* lower) const {
    return hn::BitCast(floats, hn::Or(hn::ShiftLeft<16>(read_halves(upper)), read_halves(lower)));
  }

  HWY_INLINE void store_halves(void* upper, void* lower, Vector values) const {
    const auto bits = hn::BitCast(words, values);
    write_halves(upper, hn::ShiftRight<16>(bits));
    write_halves(lower, hn::And(bits, hn::Set(words, 0xFFFF)));
  }

  std::size_t at;
  std::size_t count = lanes;
};

struct Pair {
  Vector even;
  Vector odd;
};

HWY_INLINE Pair operator*(Pair a, Pair b) { return {a.even * b.even, a.odd * b.odd}; }
HWY_INLINE Pair operator/(Pair a, Pair b) { return {a.even / b.even, a.odd / b.odd}; }

/// The `Lanes` for two whole vectors of plain bf16. One holds the even elements and the other the
/// odd ones, which needs no shuffles, and both are rounded together.
struct PairedBf16Lanes {
  using Shorts = hn::Repartition<std::uint16_t, Floats>;

  static HWY_INLINE Pair multiply_add(Pair a, Pair b, Pair c) {
    return {hn::MulAdd(a.even, b.even, c.even), hn::MulAdd(a.odd, b.odd, c.odd)};
  }
  static HWY_INLINE Pair square_root(Pair a) { return {hn::Sqrt(a.even), hn::Sqrt(a.odd)}; }
  static HWY_INLINE Pair max_of(Pair a, Pair b) {
    return {VectorLanes<true>::max_of(a.even, b.even), VectorLanes<true>::max_of(a.odd, b.odd)};
  }

  template <Storage storage>
  HWY_INLINE Pair load(const void* buffer) const {
    const auto bits =
        hn::BitCast(words, hn::LoadU(Shorts(), static_cast<const std::uint16_t*>(buffer) + at));
    return {hn::BitCast(floats, hn::ShiftLeft<16>(bits)),
            hn::BitCast(floats, hn::And(bits, hn::Set(words, 0xFFFF0000U)))};
  }

  /// A NaN needs no care: one that comes from bf16 or from arithmetic has a lower half of zero.
  template <Storage storage>
  HWY_INLINE void store(void* buffer, Pair values) const {
    const Shorts shorts;
    const auto even = hn::BitCast(words, values.even);
    const auto odd = hn::BitCast(words, values.odd);
    const auto upper =
        hn::OddEven(hn::BitCast(shorts, odd), hn::BitCast(shorts, hn::ShiftRight<16>(even)));
    const auto lower =
        hn::OddEven(hn::BitCast(shorts, hn::ShiftLeft<16>(odd)), hn::BitCast(shorts, even));
    // The carry of lower + 0x7FFF + upper's last bit, which rounds a tie to the even one.
    const auto addend = hn::Or(hn::And(upper, hn::Set(shorts, 1)), hn::Set(shorts, 0x7FFE));
    const auto carry = hn::ShiftRight<15>(hn::AverageRound(lower, addend));
    hn::StoreU(hn::Add(upper, carry), shorts, static_cast<std::uint16_t*>(buffer) + at);
  }

  std::size_t at;
};

template <typename Number, typename Broadcast>
HWY_INLINE Coefficients<Number> broadcast_coefficients(const Coefficients<float>& given,
                                                       const Broadcast& broadcast) {
  return {broadcast(given.gradient_scale),
          broadcast(given.l2_penalty),
          broadcast(given.decay),
          broadcast(given.step),
          broadcast(given.exp_avg_decay),
          broadcast(given.exp_avg_gain),
          broadcast(given.exp_avg_sq_decay),
          broadcast(given.exp_avg_sq_gain),
          broadcast(given.correction),
          broadcast(given.epsilon),
          broadcast(given.gradient_weight),
          broadcast(given.momentum_weight)};
}

/// Updates whole vectors, and returns the index at which too few elements are left. Each weight
/// moves one iteration after its state, so that the CPU has other work during the root and the
/// division.
template <Storage storage, Rule rule, typename Lanes, std::size_t width, typename Number>
HWY_INLINE std::size_t update_whole(const Update& update, const Coefficients<Number>& factors,
                                    std::size_t at, std::size_t end) {
  if (at + width > end) return at;
  Number direction = update_state<storage, rule>(Lanes{at}, update, factors);
  for (; at + (2 * width) <= end; at += width) {
    const Number next = update_state<storage, rule>(Lanes{at + width}, update, factors);
    move_weight<storage>(Lanes{at}, update, factors, direction);
    direction = next;
  }
  move_weight<storage>(Lanes{at}, update, factors, direction);
  return at + width;
}

struct RangeUpdate {
  template <Storage storage, Rule rule>
  HWY_NOINLINE void run() const {
    // The compiler knows that no store changes these local copies, and keeps them in registers.
    const Update own = *update;
    const std::size_t last = end;
    std::size_t at = first;
    if constexpr (storage == Storage::bf16) {
      const auto pairs = broadcast_coefficients<Pair>(
          own.coefficients, [](float one) HWY_ATTR { return Pair{splat(one), splat(one)}; });
      at = update_whole<storage, rule, PairedBf16Lanes, 2 * lanes>(own, pairs, at, last);
    }
    const auto factors = broadcast_coefficients<Vector>(
        own.coefficients, [](float one) HWY_ATTR { return splat(one); });
    at = update_whole<storage, rule, VectorLanes<true>, lanes>(own, factors, at, last);
    if (at < last) update_lanes<storage, rule>(VectorLanes<false>{at, last - at}, own, factors);
  }

  const Update* update;
  std::size_t first;
  std::size_t end;
};

void update_range(const Update& update, std::size_t first, std::size_t end) {
  for_variant_of(update, RangeUpdate{&update, first, end});
}

template <Storage storage>
double sum_squares_as(const void* gradients, std::size_t at, std::size_t end) {
  // Four sums, so that each addition need not wait for the last.
  std::array<Vector, 4> sums{splat(0), splat(0), splat(0), splat(0)};
  for (; at + (4 * lanes) <= end; at += 4 * lanes) {
    HWY_UNROLL(4)
    for (std::size_t part = 0; part < 4; ++part) {
      const Vector values = VectorLanes<true>{at + (part * lanes)}.load<storage>(gradients);
      sums[part] = hn::MulAdd(values, values, sums[part]);
    }
  }
  for (; at < end; at += lanes) {
    const Vector values = VectorLanes<false>{at, end - at}.load<storage>(gradients);
    sums[0] = hn::MulAdd(values, values, sums[0]);
  }
  return hn::ReduceSum(floats, (sums[0] + sums[1]) + (sums[2] + sums[3]));
}

double sum_squares_in(const Update& update, std::size_t first, std::size_t end) {
  if (update.storage == Storage::fp32)
    return sum_squares_as<Storage::fp32>(update.gradients, first, end);
  if (update.storage == Storage::fp16)
    return sum_squares_as<Storage::fp16>(update.gradients, first, end);
  return sum_squares_as<Storage::bf16>(update.gradients, first, end);
}

}  // namespace
}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace waypost::kernels {
namespace {

HWY_EXPORT(update_range);
HWY_EXPORT(sum_squares_in);

constexpr std::size_t block_size = 8192;

std::size_t blocks_in(std::size_t size) { return (size + block_size - 1) / block_size; }

/// Divides the elements of all tensors evenly among the threads, but in whole blocks, whose borders
/// depend on the sizes alone. `work` is called with the update, a range in it, and the block's
/// number among all blocks.
template <typename Work>
void for_each_block(std::span<const Update> updates, const ParallelFor& parallel_for,
                    const Work& work) {
  std::size_t elements = 0;
  for (const Update& update : updates) elements += update.size;
  parallel_by_cost(parallel_for, elements, 1, [&](std::size_t first, std::size_t end) {
    std::size_t start = 0;
    std::size_t blocks_before = 0;
    for (const Update& update : updates) {
      const std::size_t blocks = blocks_in(std::min(update.size, end - std::min(end, start)));
      for (std::size_t block = blocks_in(first - std::min(first, start)); block < blocks; ++block) {
        work(update, block * block_size, std::min((block + 1) * block_size, update.size),
             blocks_before + block);
      }
      start += update.size;
      blocks_before += blocks_in(update.size);
    }
  });
}

}  // namespace

void apply_updates(std::span<const Update> updates, const ParallelFor& parallel_for) {
  for_each_block(
      updates, parallel_for,
      [](const Update& update, std::size_t first, std::size_t end, std::size_t /*block*/) {
        HWY_DYNAMIC_DISPATCH(update_range)(update, first, end);
      });
}

double sum_of_squares(std::span<const Update> updates, const ParallelFor& parallel_for) {
  std::size_t blocks = 0;
  for (const Update& update : updates) blocks += blocks_in(update.size);
  thread_local std::vector<double> kept;
  std::vector<double>& sums = kept;
  sums.resize(blocks);
  for_each_block(updates, parallel_for,
                 [&](const Update& update, std::size_t first, std::size_t end, std::size_t block) {
                   sums[block] = HWY_DYNAMIC_DISPATCH(sum_squares_in)(update, first, end);
                 });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace waypost::kernels
#endif
