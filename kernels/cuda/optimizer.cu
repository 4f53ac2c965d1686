// One launch covers up to 64 tensors. Their table is the kernel's parameter, so nothing is copied
// to the GPU beside the launch. Each block of threads finds its tensor in that table by bisection.

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/optimizer.hpp"

namespace waypost::kernels::cuda {
namespace {

// The threads use the arithmetic, and the host uses the choice of a variant.
namespace per_thread {
#define WAYPOST_ARITHMETIC WAYPOST_PER_THREAD
#include "kernels/update-inl.hpp"
#undef WAYPOST_ARITHMETIC
}  // namespace per_thread
namespace on_host {
#define WAYPOST_ARITHMETIC inline
#include "kernels/update-inl.hpp"
}  // namespace on_host

template <Storage storage>
using GradientOf =
    std::conditional_t<storage == Storage::fp32, float,
                       std::conditional_t<storage == Storage::fp16, __half, __nv_bfloat16>>;

/// The `Lanes` of update-inl.hpp for a single element.
struct OneLane {
  static WAYPOST_PER_THREAD float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
  static WAYPOST_PER_THREAD float square_root(float a) { return sqrtf(a); }
  static WAYPOST_PER_THREAD float max_of(float a, float b) { return b > a ? b : a; }

  template <Storage storage>
  WAYPOST_PER_THREAD float load(const void* buffer) const {
    return static_cast<float>(static_cast<const GradientOf<storage>*>(buffer)[at]);
  }

  template <Storage storage>
  WAYPOST_PER_THREAD void store(void* buffer, float value) const {
    static_cast<GradientOf<storage>*>(buffer)[at] = GradientOf<storage>(value);
  }

  WAYPOST_PER_THREAD float load_halves(const void* upper, const void* lower) const {
    const std::uint32_t bits =
        (std::uint32_t{static_cast<const std::uint16_t*>(upper)[at]} << 16U) |
        static_cast<const std::uint16_t*>(lower)[at];
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
  }

  WAYPOST_PER_THREAD void store_halves(void* upper, void* lower, float value) const {
    std::uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    static_cast<std::uint16_t*>(upper)[at] = static_cast<std::uint16_t>(bits >> 16U);
    static_cast<std::uint16_t*>(lower)[at] = static_cast<std::uint16_t>(bits);
  }

  unsigned at;
};

/// One thread's `count` elements of a tile, which starts at `first` and has as many for each thread
/// of the block. If they are packed, they are neighbours, and the tile must be whole and aligned.
/// Otherwise they are a block's width apart, so that neighbouring threads read neighbours.
template <unsigned count, bool is_packed>
struct ThreadSlice {
  /// Elements past the buffer's end are zeros.
  template <typename Element>
  WAYPOST_PER_THREAD Pack<Element, count> load(const void* buffer) const {
    const Element* const tile = static_cast<const Element*>(buffer) + first;
    if constexpr (is_packed) {
      return reinterpret_cast<const Pack<Element, count>*>(tile)[thread];
    } else {
      Pack<Element, count> pack{};
      for (unsigned lane = 0; lane < count; ++lane) {
        const unsigned at = thread + (lane * block_threads);
        if (first + at < size) pack.at[lane] = tile[at];
      }
      return pack;
    }
  }

  template <typename Element>
  WAYPOST_PER_THREAD void store(void* buffer, const Pack<Element, count>& pack) const {
    Element* const tile = static_cast<Element*>(buffer) + first;
    if constexpr (is_packed) {
      reinterpret_cast<Pack<Element, count>*>(tile)[thread] = pack;
    } else {
      for (unsigned lane = 0; lane < count; ++lane) {
        const unsigned at = thread + (lane * block_threads);
        if (first + at < size) tile[at] = pack.at[lane];
      }
    }
  }

  std::size_t first;
  std::size_t size;
  unsigned thread;
};

/// The buffers of an `Update`.
struct Row {
  std::size_t size;
  void* weights;
  void* lower_halves;
  const void* gradients;
  void* exp_avg;
  void* exp_avg_sq;
  void* max_exp_avg_sq;
};

template <typename... Pointers>
WAYPOST_PER_THREAD bool are_aligned(Pointers... pointers) {
  return (reinterpret_cast<std::uintptr_t>(pointers) | ...) % vector_bytes == 0;
}

struct Table {
  static constexpr unsigned capacity = 64;

  /// Takes `capacity` updates at most, and gives each a block for every `block_elements`.
  Table(std::span<const Update> updates, std::size_t block_elements) {
    for (const Update& one : updates) {
      if (one.size == 0) continue;
      first_blocks[count] = blocks;
      rows[count++] = {one.size,    one.weights,    one.lower_halves,  one.gradients,
                       one.exp_avg, one.exp_avg_sq, one.max_exp_avg_sq};
      blocks += static_cast<unsigned>(blocks_for(one.size, block_elements));
    }
  }

  /// Returns the last row that starts at this block or before.
  WAYPOST_PER_THREAD unsigned row_of(unsigned block) const {
    unsigned row = 0;
    for (unsigned left = count; left > 1; left -= left / 2) {
      if (first_blocks[row + (left / 2)] <= block) row += left / 2;
    }
    return row;
  }

  Row rows[capacity]{};
  unsigned first_blocks[capacity]{};
  unsigned count = 0;
  unsigned blocks = 0;
};

/// Each block updates one tile.
template <Storage storage, Rule rule>
struct Updating {
  static constexpr bool is_split = storage == Storage::split_bf16;
  static constexpr bool is_adam = rule == Rule::adam || rule == Rule::amsgrad;
  using Gradient = GradientOf<storage>;
  using Weight = std::conditional_t<is_split, std::uint16_t, Gradient>;
  using Moment = std::conditional_t<is_split, float, Gradient>;
  static constexpr unsigned lanes = vector_bytes / sizeof(Moment);
  static constexpr std::size_t block_elements = lanes * block_threads;

  WAYPOST_PER_THREAD void run(unsigned block, unsigned thread) const {
    Coefficients<float> factors = coefficients;
    if (gradient_factor != nullptr) {
      const float factor = *gradient_factor;
      if (factor != factor) return;
      factors.gradient_scale *= factor;
    }
    const unsigned index = table.row_of(block);
    const Row& row = table.rows[index];
    const std::size_t first = (block - table.first_blocks[index]) * block_elements;
    if (first + block_elements <= row.size &&
        are_aligned(row.weights, row.lower_halves, row.gradients, row.exp_avg, row.exp_avg_sq,
                    row.max_exp_avg_sq)) {
      update(row, ThreadSlice<lanes, true>{first, row.size, thread}, factors);
    } else {
      update(row, ThreadSlice<lanes, false>{first, row.size, thread}, factors);
    }
  }

  /// All loads come first, so that they are in flight together. The arithmetic sees registers.
  template <typename Slice>
  static WAYPOST_PER_THREAD void update(const Row& row, Slice slice,
                                        const Coefficients<float>& factors) {
    auto weights = slice.template load<Weight>(row.weights);
    const auto gradients = slice.template load<Gradient>(row.gradients);
    Pack<Weight, lanes> lower_halves{};
    Pack<Moment, lanes> exp_avg{};
    Pack<Moment, lanes> exp_avg_sq{};
    Pack<Moment, lanes> largest{};
    if constexpr (is_split) lower_halves = slice.template load<Weight>(row.lower_halves);
    if constexpr (rule != Rule::sgd) exp_avg = slice.template load<Moment>(row.exp_avg);
    if constexpr (is_adam) exp_avg_sq = slice.template load<Moment>(row.exp_avg_sq);
    if constexpr (rule == Rule::amsgrad) largest = slice.template load<Moment>(row.max_exp_avg_sq);
    const Update held{storage,      rule,       lanes,         weights.at, lower_halves.at,
                      gradients.at, exp_avg.at, exp_avg_sq.at, largest.at};
    WAYPOST_UNROLL
    for (unsigned lane = 0; lane < lanes; ++lane)
      per_thread::update_lanes<storage, rule>(OneLane{lane}, held, factors);
    slice.store(row.weights, weights);
    if constexpr (is_split) slice.store(row.lower_halves, lower_halves);
    if constexpr (rule != Rule::sgd) slice.store(row.exp_avg, exp_avg);
    if constexpr (is_adam) slice.store(row.exp_avg_sq, exp_avg_sq);
    if constexpr (rule == Rule::amsgrad) slice.store(row.max_exp_avg_sq, largest);
  }

  Table table;
  Coefficients<float> coefficients;
  const float* gradient_factor;
};

constexpr std::size_t elements_per_sum = 16'384;

/// Each block writes one sum. There are no atomic additions, whose order would vary between runs.
template <typename Gradient>
struct Squaring {
  using Part = float;
  static constexpr unsigned lanes = vector_bytes / sizeof(Gradient);

  WAYPOST_PER_THREAD float part_of(unsigned block, unsigned thread) const {
    const unsigned index = table.row_of(block);
    const Row& row = table.rows[index];
    const std::size_t first = (block - table.first_blocks[index]) * elements_per_sum;
    return first + elements_per_sum <= row.size && are_aligned(row.gradients)
               ? sum_of(row, ThreadSlice<lanes, true>{first, row.size, thread})
               : sum_of(row, ThreadSlice<lanes, false>{first, row.size, thread});
  }

  template <typename Slice>
  static WAYPOST_PER_THREAD float sum_of(const Row& row, Slice slice) {
    float sum = 0;
    for (unsigned tile = 0; tile < elements_per_sum / (lanes * block_threads); ++tile) {
      const auto pack = slice.template load<Gradient>(row.gradients);
      for (const Gradient& one : pack.at)
        sum = fmaf(static_cast<float>(one), static_cast<float>(one), sum);
      slice.first += lanes * block_threads;
    }
    return sum;
  }

  static WAYPOST_PER_THREAD float join(float first, float second) { return first + second; }

  WAYPOST_PER_THREAD void finish(unsigned block, unsigned thread, float sum) const {
    if (thread == 0) sums[block] = sum;
  }

  Table table;
  float* sums;
};

/// Calls `work` with each run of neighbours that are alike and fit one table.
template <typename Alike, typename Work>
void for_each_run(std::span<const Update> updates, Alike are_alike, Work work) {
  while (!updates.empty()) {
    std::size_t count = 1;
    while (count < updates.size() && count < Table::capacity &&
           are_alike(updates[0], updates[count]))
      ++count;
    work(updates.first(count));
    updates = updates.subspan(count);
  }
}

struct UpdateLauncher {
  template <Storage storage, Rule rule>
  void run() const {
    using Work = Updating<storage, rule>;
    static_assert(sizeof(Work) <= 4096);
    const Work work{{updates, Work::block_elements}, updates[0].coefficients, gradient_factor};
    launch(work, work.table.blocks, stream);
  }

  std::span<const Update> updates;
  const float* gradient_factor;
  Stream stream;
};

}  // namespace

std::string unavailable_reason() {
  cudaFuncAttributes attributes{};
  if (cudaFuncGetAttributes(&attributes, reduce_kernel<Squaring<float>>) == cudaSuccess) return {};
  return cudaGetErrorString(cudaGetLastError());
}

void apply_updates(std::span<const Update> updates, const float* gradient_factor, Stream stream) {
  const auto are_alike = [](const Update& one, const Update& other) {
    return one.storage == other.storage && one.rule == other.rule &&
           std::memcmp(&one.coefficients, &other.coefficients, sizeof one.coefficients) == 0;
  };
  for_each_run(updates, are_alike, [&](std::span<const Update> run) {
    on_host::for_variant_of(run[0], UpdateLauncher{run, gradient_factor, stream});
  });
}

std::size_t partial_sum_count(std::span<const Update> updates) {
  std::size_t count = 0;
  for (const Update& update : updates) count += blocks_for(update.size, elements_per_sum);
  return count;
}

void sum_squares(std::span<const Update> updates, float* partial_sums, Stream stream) {
  const auto are_alike = [](const Update& one, const Update& other) {
    return one.storage == other.storage;
  };
  for_each_run(updates, are_alike, [&](std::span<const Update> run) {
    const Table table(run, elements_per_sum);
    if (run[0].storage == Storage::fp32) {
      launch_reduction(Squaring<float>{table, partial_sums}, table.blocks, stream);
    } else if (run[0].storage == Storage::fp16) {
      launch_reduction(Squaring<__half>{table, partial_sums}, table.blocks, stream);
    } else {
      launch_reduction(Squaring<__nv_bfloat16>{table, partial_sums}, table.blocks, stream);
    }
    partial_sums += table.blocks;
  });
}

}  // namespace waypost::kernels::cuda
