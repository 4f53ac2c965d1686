# The programs that the check runs beside `waypost`. The tests and `tools/dev bench` use them too.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/bench/trainer/*.cpp)
add_executable(waypost-trainer-bench EXCLUDE_FROM_ALL ${sources})
target_link_libraries(waypost-trainer-bench PRIVATE waypost_recipes)
# LibTorch has fmt's headers among its own, in a version that no other library of fmt need match.
target_compile_definitions(waypost-trainer-bench PRIVATE FMT_HEADER_ONLY)
set(programs waypost-trainer-bench)

if(WAYPOST_HAS_CUDA)
  add_executable(waypost-cuda-check EXCLUDE_FROM_ALL
    ${PROJECT_SOURCE_DIR}/tests/kernels/cuda/check.cpp ${PROJECT_SOURCE_DIR}/kernels/update.cpp)
  set_target_properties(waypost-cuda-check PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(waypost-cuda-check SYSTEM PRIVATE
    ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_link_libraries(waypost-cuda-check PRIVATE waypost_cuda_kernels)
  list(APPEND programs waypost-cuda-check)
endif()

if(WAYPOST_GPU_CHECK)
  set_target_properties(${programs} PROPERTIES EXCLUDE_FROM_ALL OFF)
  install(TARGETS ${programs})
endif()
