# Two targets matter here. `waypost-tests` is the Catch2 program, and `waypost-rigs` builds the
# programs and libraries that the Python tests start. A new *_test.cpp needs no change to this file.
find_package(Catch2 3 REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# The tests' own code needs no speed, and compiles much faster without it.
add_compile_options(-O0)

# rigs/flags.cpp runs this script, which it looks for beside the program.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tools/devtool/flags.py ${CMAKE_CURRENT_BINARY_DIR}/flags.py
  SYMBOLIC)
add_custom_target(waypost-rigs)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS agent/*_test.cpp store/*_test.cpp tools/*.cpp)
add_executable(waypost-tests EXCLUDE_FROM_ALL ${sources}
  rigs/catch_main.cpp rigs/each.cpp rigs/flags.cpp rigs/repeat_line.cpp)
target_link_libraries(waypost-tests PRIVATE
  waypost_agent waypost_imports waypost_query Catch2::Catch2)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS uploader/*.cpp)
add_library(waypost_simulation OBJECT EXCLUDE_FROM_ALL ${sources})
if(NOT WAYPOST_SANITIZER)
  # The simulated server runs for a thousand seeds, which repays optimizing it.
  target_compile_options(waypost_simulation PRIVATE -O1)
endif()
target_link_libraries(waypost_simulation PRIVATE waypost_agent waypost_uploader Catch2::Catch2)
target_link_libraries(waypost-tests PRIVATE waypost_simulation waypost_uploader)
if(WAYPOST_TRAINER)
  find_package(hwy CONFIG REQUIRED)
  file(GLOB sources CONFIGURE_DEPENDS kernels/*.cpp trainer/*_test.cpp)
  add_library(waypost_trainer_tests OBJECT EXCLUDE_FROM_ALL ${sources})
  # LibTorch and Catch2 both have a macro CHECK, so the order of their headers matters.
  set_target_properties(waypost_trainer_tests PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(waypost_trainer_tests PRIVATE waypost_recipes hwy::hwy Catch2::Catch2)
  target_link_libraries(waypost-tests PRIVATE waypost_trainer_tests waypost_recipes)

  add_executable(trainer-probe EXCLUDE_FROM_ALL trainer/probe.cpp trainer/probe_library.cpp)
  target_link_libraries(trainer-probe PRIVATE waypost_recipes)
  add_dependencies(waypost-rigs trainer-probe)

  if(WAYPOST_HAS_CUDA)
    add_dependencies(waypost-rigs waypost-cuda-check)
  endif()

  # The tests build the example against the installed package. This target is for the linter.
  add_library(waypost_example OBJECT EXCLUDE_FROM_ALL
    ${PROJECT_SOURCE_DIR}/trainer/examples/classifier/classifier.cpp)
  target_link_libraries(waypost_example PRIVATE waypost_trainer)
endif()

add_executable(driver EXCLUDE_FROM_ALL rigs/driver.cpp)
target_link_libraries(driver PRIVATE waypost_agent waypost_store)
add_library(faulty_disk MODULE EXCLUDE_FROM_ALL rigs/faulty_disk.cpp)
target_link_libraries(faulty_disk PRIVATE ${CMAKE_DL_LIBS})
# These two libraries are preloaded, and so are loaded before any sanitizer's runtime.
target_compile_options(faulty_disk PRIVATE -fno-sanitize=all)
target_link_options(faulty_disk PRIVATE -fno-sanitize=all)
add_library(shifted_clock MODULE EXCLUDE_FROM_ALL rigs/shifted_clock.cpp)
target_compile_options(shifted_clock PRIVATE -fno-sanitize=all)
target_link_options(shifted_clock PRIVATE -fno-sanitize=all)
add_library(stand_in_nvml MODULE EXCLUDE_FROM_ALL rigs/stand_in_nvml.cpp)
set_target_properties(stand_in_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nvml CXX_VISIBILITY_PRESET default)
add_dependencies(waypost-rigs driver faulty_disk shifted_clock stand_in_nvml)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Embed)
add_executable(sanitized-python EXCLUDE_FROM_ALL rigs/sanitized_python.cpp)
target_link_libraries(sanitized-python PRIVATE Python::Python)
if(WAYPOST_SANITIZER)
  add_dependencies(waypost-rigs sanitized-python)
endif()

# The fuzzers are built by Clang, and the consumer against the installed package. This target only
# puts their files into compile_commands.json, for the linter.
file(GLOB sources CONFIGURE_DEPENDS fuzz/*.cpp agent/consumer/*.cpp)
add_library(waypost_lint_only OBJECT EXCLUDE_FROM_ALL ${sources})
set_target_properties(waypost_lint_only PROPERTIES UNITY_BUILD OFF)
target_link_libraries(waypost_lint_only PRIVATE waypost_agent waypost_store)
