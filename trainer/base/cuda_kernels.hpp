// Connects the kernels of kernels/cuda/ to LibTorch's devices and streams.
#pragma once

#include <map>

#include <c10/core/DeviceGuard.h>
#ifdef WAYPOST_TORCH_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

#include "kernels/cuda/stream.hpp"

namespace waypost::trainer {

/// Returns whether this is a GPU on which the kernels can run.
inline bool has_cuda_kernels([[maybe_unused]] c10::Device device) {
#if defined(WAYPOST_TORCH_CUDA) && defined(WAYPOST_CUDA)
  if (!device.is_cuda()) return false;
  thread_local std::map<c10::DeviceIndex, bool> answers;
  if (!answers.contains(device.index())) {
    const c10::DeviceGuard guard(device);
    answers[device.index()] = kernels::cuda::unavailable_reason().empty();
  }
  return answers[device.index()];
#else
  return false;
#endif
}

/// Calls `launch(stream)` with the device as the current one, and with LibTorch's current stream on
/// it. For the CPU, the stream is the host's imitation. If the kernels are not built, `launch` is
/// left out of the program, so its parameter must be `auto`.
template <typename Launch>
void on_current_stream(c10::Device device, const Launch& launch) {
  if constexpr (kernels::cuda::is_built) {
    const c10::DeviceGuard guard(device);
#ifdef WAYPOST_TORCH_CUDA
    if (device.is_cuda()) {
      launch(kernels::cuda::Stream{.handle =
                                       c10::cuda::getCurrentCUDAStream(device.index()).stream()});
      return;
    }
#endif
    launch(kernels::cuda::Stream{.is_host = device.is_cpu()});
  }
}

}  // namespace waypost::trainer
