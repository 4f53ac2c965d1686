find_package(hwy 1.3 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(waypost_kernels STATIC ${sources})
set_target_properties(waypost_kernels PROPERTIES UNITY_BUILD OFF)
target_include_directories(waypost_kernels PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(waypost_kernels PRIVATE hwy::hwy)
# Whole vectors and tails must round alike, so only the fused operations that are written are used.
target_compile_options(waypost_kernels PRIVATE -ffp-contract=off)
# That leaves SSE2, AVX2, and AVX-512 with and without BF16. The others add nothing that these kernels use.
set(unused "HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_SPR|HWY_AVX10_2")
target_compile_definitions(waypost_kernels PUBLIC "HWY_DISABLED_TARGETS=(${unused})")

if(WAYPOST_HAS_CUDA)
  add_library(waypost_cuda_kernels STATIC cuda/layers.cu cuda/optimizer.cu)
  set_target_properties(waypost_cuda_kernels PROPERTIES UNITY_BUILD OFF)
  target_include_directories(waypost_cuda_kernels PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_definitions(waypost_cuda_kernels PUBLIC WAYPOST_CUDA)
  target_link_libraries(waypost_kernels PUBLIC waypost_cuda_kernels)
endif()
