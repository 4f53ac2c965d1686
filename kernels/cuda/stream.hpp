// Where the kernels of this folder run. They are defined only if the build found nvcc, so a caller
// must test `is_built` with `if constexpr`. None of them allocates memory or waits for the GPU, and
// a launch that fails throws `std::runtime_error`.
#pragma once

#include <string>

namespace waypost::kernels::cuda {

#ifdef WAYPOST_CUDA
inline constexpr bool is_built = true;
#else
inline constexpr bool is_built = false;
#endif

struct Stream {
  /// A `cudaStream_t` of the current GPU.
  void* handle = nullptr;
  /// With true, the buffers are the host's, and each GPU thread's work runs in a loop there. That
  /// is for tests without a GPU.
  bool is_host = false;
};

/// Returns why the kernels cannot run on the current GPU, such as its age, or "" if they can.
std::string unavailable_reason();

}  // namespace waypost::kernels::cuda
