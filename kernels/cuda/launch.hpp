// The two kernels that run all the work of this folder, and their imitations on the host. A piece
// of work is a plain struct, which travels as the kernel's parameter and so must stay below 4 KiB.
// Only .cu files can include this.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <cstddef>

#include "kernels/cuda/status.hpp"
#include "kernels/cuda/stream.hpp"

#define WAYPOST_PER_THREAD __host__ __device__ __forceinline__
// A pack stays in registers only if each index into it is a constant.
#ifdef __CUDA_ARCH__
#define WAYPOST_UNROLL _Pragma("unroll")
#else
#define WAYPOST_UNROLL
#endif

namespace waypost::kernels::cuda {

inline constexpr unsigned block_threads = 256;
/// The most bytes that a thread can load with one instruction.
inline constexpr unsigned vector_bytes = 16;

/// Neighbouring elements that are loaded or stored at once.
template <typename Element, unsigned count>
struct alignas(count * sizeof(Element)) Pack {
  Element at[count];
};

inline std::size_t blocks_for(std::size_t size, std::size_t per_block) {
  return (size + per_block - 1) / per_block;
}

template <typename Work>
__global__ void __launch_bounds__(block_threads) map_kernel(const __grid_constant__ Work work) {
  work.run(blockIdx.x, threadIdx.x);
}

/// Calls `work.run(block, thread)` for each thread.
template <typename Work>
void launch(const Work& work, std::size_t blocks, Stream stream) {
  if (stream.is_host) {
    for (unsigned block = 0; block < blocks; ++block) {
      for (unsigned thread = 0; thread < block_threads; ++thread) work.run(block, thread);
    }
  } else if (blocks > 0) {
    map_kernel<<<static_cast<unsigned>(blocks), block_threads, 0,
                 static_cast<cudaStream_t>(stream.handle)>>>(work);
    require_success(cudaGetLastError());
  }
}

template <typename Work>
__global__ void __launch_bounds__(block_threads) reduce_kernel(const __grid_constant__ Work work) {
  __shared__ typename Work::Part parts[block_threads];
  parts[threadIdx.x] = work.part_of(blockIdx.x, threadIdx.x);
  __syncthreads();
  for (unsigned half = block_threads / 2; half > 0; half /= 2) {
    if (threadIdx.x < half)
      parts[threadIdx.x] = Work::join(parts[threadIdx.x], parts[threadIdx.x + half]);
    __syncthreads();
  }
  work.finish(blockIdx.x, threadIdx.x, parts[0]);
}

/// In each block, joins the results of `work.part_of(block, thread)` with `Work::join`, and then
/// calls `work.finish(block, thread, whole)`. The order is fixed, so every run gives the same bits.
template <typename Work>
void launch_reduction(const Work& work, std::size_t blocks, Stream stream) {
  if (stream.is_host) {
    std::array<typename Work::Part, block_threads> parts{};
    for (unsigned block = 0; block < blocks; ++block) {
      for (unsigned thread = 0; thread < block_threads; ++thread)
        parts[thread] = work.part_of(block, thread);
      for (unsigned half = block_threads / 2; half > 0; half /= 2) {
        for (unsigned thread = 0; thread < half; ++thread)
          parts[thread] = Work::join(parts[thread], parts[thread + half]);
      }
      for (unsigned thread = 0; thread < block_threads; ++thread)
        work.finish(block, thread, parts[0]);
    }
  } else if (blocks > 0) {
    reduce_kernel<<<static_cast<unsigned>(blocks), block_threads, 0,
                    static_cast<cudaStream_t>(stream.handle)>>>(work);
    require_success(cudaGetLastError());
  }
}

}  // namespace waypost::kernels::cuda
