// One launch covers all tensors. A table of them is copied to the GPU, and each block of threads
// finds its tensor in that table by bisection.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstring>
#include <map>
#include <numeric>
#include <vector>

#include "kernels/cuda/optimizer.hpp"
#include "kernels/cuda/status.hpp"

namespace waypost::kernels::cuda {
namespace {

#define WAYPOST_ARITHMETIC __host__ __device__ __forceinline__
#include "kernels/update-inl.hpp"

constexpr unsigned block_threads = 256;
constexpr std::size_t block_elements = 16 * block_threads;

/// The `Lanes` of update-inl.hpp for a single element.
struct OneLane {
  static WAYPOST_ARITHMETIC float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
  static WAYPOST_ARITHMETIC float square_root(float a) { return sqrtf(a); }
  static WAYPOST_ARITHMETIC float max_of(float a, float b) { return b > a ? b : a; }

  template <Storage storage>
  WAYPOST_ARITHMETIC float load(const void* buffer) const {
    if constexpr (storage == Storage::fp32) {
      return static_cast<const float*>(buffer)[at];
    } else if constexpr (storage == Storage::bf16) {
      return __bfloat162float(static_cast<const __nv_bfloat16*>(buffer)[at]);
    } else {
      return __half2float(static_cast<const __half*>(buffer)[at]);
    }
  }

  template <Storage storage>
  WAYPOST_ARITHMETIC void store(void* buffer, float value) const {
    if constexpr (storage == Storage::fp32) {
      static_cast<float*>(buffer)[at] = value;
    } else if constexpr (storage == Storage::bf16) {
      static_cast<__nv_bfloat16*>(buffer)[at] = __float2bfloat16_rn(value);
    } else {
      static_cast<__half*>(buffer)[at] = __float2half_rn(value);
    }
  }

  WAYPOST_ARITHMETIC float load_halves(const void* upper, const void* lower) const {
    const std::uint32_t bits =
        (std::uint32_t{static_cast<const std::uint16_t*>(upper)[at]} << 16U) |
        static_cast<const std::uint16_t*>(lower)[at];
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
  }

  WAYPOST_ARITHMETIC void store_halves(void* upper, void* lower, float value) const {
    std::uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    static_cast<std::uint16_t*>(upper)[at] = static_cast<std::uint16_t>(bits >> 16U);
    static_cast<std::uint16_t*>(lower)[at] = static_cast<std::uint16_t>(bits);
  }

  std::size_t at;
};

struct Row {
  Update update;
  /// The number of blocks that the earlier rows take.
  std::size_t first_block;
};

/// One thread's elements, which are a block's width apart so that neighbours read neighbours.
struct ThreadSlice {
  template <Storage storage, Rule rule>
  WAYPOST_ARITHMETIC void run() const {
    for (std::size_t at = first; at < end; at += block_threads)
      update_lanes<storage, rule>(OneLane{at}, update, update.coefficients);
  }

  WAYPOST_ARITHMETIC float sum_of_squares() const {
    float sum = 0;
    for (OneLane lane{first}; lane.at < end; lane.at += block_threads) {
      const float value =
          update.storage == Storage::fp32   ? lane.load<Storage::fp32>(update.gradients)
          : update.storage == Storage::fp16 ? lane.load<Storage::fp16>(update.gradients)
                                            : lane.load<Storage::bf16>(update.gradients);
      sum = fmaf(value, value, sum);
    }
    return sum;
  }

  Update update;
  std::size_t first;
  std::size_t end;
};

WAYPOST_ARITHMETIC ThreadSlice slice_of(const Row* rows, std::size_t count, std::size_t block,
                                        unsigned thread) {
  // The last row that starts at this block or before.
  while (count > 1) {
    const std::size_t half = count / 2;
    if (rows[half].first_block <= block) rows += half;
    count -= half;
  }
  const std::size_t first = (block - rows->first_block) * block_elements;
  const std::size_t size = rows->update.size;
  return {rows->update, first + thread,
          first + block_elements < size ? first + block_elements : size};
}

__global__ void update_kernel(const Row* rows, std::size_t count) {
  const ThreadSlice slice = slice_of(rows, count, blockIdx.x, threadIdx.x);
  for_variant_of(slice.update, slice);
}

/// Writes one sum for each block. It uses no atomic additions, whose order would vary between runs.
__global__ void squares_kernel(const Row* rows, std::size_t count, float* block_sums) {
  __shared__ float sums[block_threads];
  sums[threadIdx.x] = slice_of(rows, count, blockIdx.x, threadIdx.x).sum_of_squares();
  for (unsigned half = block_threads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) block_sums[blockIdx.x] = sums[0];
}

struct Table {
  explicit Table(std::span<const Update> updates) {
    for (const Update& update : updates) {
      if (update.size > 0) rows.push_back({update, blocks});
      blocks += (update.size + block_elements - 1) / block_elements;
    }
  }

  /// Copies the rows into memory that this thread keeps on the current GPU, with space for one
  /// float for each block after them. The default stream orders the copy after the launch that read
  /// the previous table.
  [[nodiscard]] Row* upload() const {
    struct Kept {
      void* data = nullptr;
      std::size_t bytes = 0;
    };
    thread_local std::map<int, Kept> by_device;
    int device = 0;
    require_success(cudaGetDevice(&device));
    Kept& kept = by_device[device];
    const std::size_t row_bytes = rows.size() * sizeof(Row);
    if (const std::size_t needed = row_bytes + (blocks * sizeof(float)); kept.bytes < needed) {
      require_success(cudaFree(kept.data));
      kept = {};
      require_success(cudaMalloc(&kept.data, 2 * needed));
      kept.bytes = 2 * needed;
    }
    require_success(cudaMemcpyAsync(kept.data, rows.data(), row_bytes, cudaMemcpyHostToDevice));
    return static_cast<Row*>(kept.data);
  }

  template <typename Work>
  void for_each_slice(Work work) const {
    for (std::size_t block = 0; block < blocks; ++block) {
      for (unsigned thread = 0; thread < block_threads; ++thread)
        work(slice_of(rows.data(), rows.size(), block, thread));
    }
  }

  std::vector<Row> rows;
  std::size_t blocks = 0;
};

}  // namespace

std::string unavailable_reason() {
  cudaFuncAttributes attributes{};
  if (cudaFuncGetAttributes(&attributes, update_kernel) == cudaSuccess) return {};
  return cudaGetErrorString(cudaGetLastError());
}

void apply_updates(std::span<const Update> updates) {
  const Table table(updates);
  if (table.blocks == 0) return;
  const Row* const rows = table.upload();
  update_kernel<<<static_cast<unsigned>(table.blocks), block_threads>>>(rows, table.rows.size());
  require_success(cudaGetLastError());
}

double sum_of_squares(std::span<const Update> updates) {
  const Table table(updates);
  if (table.blocks == 0) return 0;
  Row* const rows = table.upload();
  auto* const block_sums = reinterpret_cast<float*>(rows + table.rows.size());
  squares_kernel<<<static_cast<unsigned>(table.blocks), block_threads>>>(rows, table.rows.size(),
                                                                         block_sums);
  require_success(cudaGetLastError());
  std::vector<float> sums(table.blocks);
  require_success(
      cudaMemcpy(sums.data(), block_sums, sums.size() * sizeof(float), cudaMemcpyDeviceToHost));
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

void apply_updates_on_host(std::span<const Update> updates) {
  Table(updates).for_each_slice(
      [](const ThreadSlice& slice) { for_variant_of(slice.update, slice); });
}

double sum_of_squares_on_host(std::span<const Update> updates) {
  double sum = 0;
  Table(updates).for_each_slice([&](const ThreadSlice& slice) { sum += slice.sum_of_squares(); });
  return sum;
}

}  // namespace waypost::kernels::cuda
