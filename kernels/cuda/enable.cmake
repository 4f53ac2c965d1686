# Turns CUDA on if there is an nvcc that works with the C++ compiler. For the top directory.
if(WAYPOST_CUDA)
  include(CheckLanguage)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  check_language(CUDA)
endif()
if(WAYPOST_CUDA AND CMAKE_CUDA_COMPILER)
  # From Turing on. A later card compiles the last one's PTX for itself.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "The GPUs to compile for")
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
  set(WAYPOST_HAS_CUDA ON)
endif()
