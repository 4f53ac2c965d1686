find_package(hwy 1.1 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(waypost_kernels STATIC ${sources})
set_target_properties(waypost_kernels PROPERTIES UNITY_BUILD OFF)
target_include_directories(waypost_kernels PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(waypost_kernels PRIVATE hwy::hwy)
# Whole vectors and tails must round alike, so only the fused operations that are written are used.
target_compile_options(waypost_kernels PRIVATE -ffp-contract=off)
