# Turns CUDA on if there is an nvcc that can compile our kernel, and then sets WAYPOST_HAS_CUDA.
# CMake's usual variables choose: CUDACXX is nvcc, CUDAHOSTCXX its host compiler, and CUDAARCHS the
# GPUs. This is for the top directory, after trainer/libtorch.cmake.
set(without_kernel "")
if(NOT WAYPOST_CUDA OR (SKBUILD AND NOT torch_cuda))
  return()
endif()

if(NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc
  HINTS ${torch_folder}/../nvidia/cu${torch_cuda}/bin $ENV{CUDA_HOME}/bin)
if(CMAKE_CUDA_COMPILER)
  set(host_compiler ${CMAKE_CUDA_HOST_COMPILER} $ENV{CUDAHOSTCXX})
  list(GET host_compiler -1 host_compiler)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_version)
  execute_process(RESULT_VARIABLE nvcc_status ERROR_VARIABLE nvcc_errors OUTPUT_QUIET
    COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${host_compiler} -std=c++20 -x cu -c /dev/null
    -o ${PROJECT_BINARY_DIR}/empty.cu.o)
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(without_kernel "there is no nvcc; put that of CUDA ${torch_cuda} on PATH")
elseif(torch_cuda AND NOT nvcc_version MATCHES "release ${torch_cuda}\\.")
  # The driver that serves this LibTorch may be too old for another major version's code.
  set(without_kernel
    "${CMAKE_CUDA_COMPILER} is not from CUDA ${torch_cuda}, as LibTorch is; set CUDACXX")
elseif(NOT nvcc_status EQUAL 0)
  set(without_kernel
    "nvcc fails with ${host_compiler}; set CUDAHOSTCXX to a g++ that it accepts\n${nvcc_errors}")
endif()
if(without_kernel)
  if(torch_cuda)
    message(WARNING "Waypost's CUDA kernel is left out, so the optimizer will be slower on a GPU: "
      "${without_kernel}")
  endif()
  return()
endif()

if(NOT DEFINED ENV{CUDAARCHS})
  # From Turing on. A later card compiles the last one's PTX for itself.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "The GPUs to compile for")
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
set(WAYPOST_HAS_CUDA ON)
