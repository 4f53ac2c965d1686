# A project of its own, because libFuzzer needs Clang. `tools/dev test` builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(waypost_fuzzers LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_path(LIBRARIES_INCLUDE_DIR zstd.h REQUIRED)
foreach(name pcre2-8 sqlite3 zip zstd)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  list(APPEND libraries ${${name}_LIBRARY})
endforeach()
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
add_compile_options(-O1 -gline-tables-only -ffunction-sections ${sanitizers})
add_link_options(LINKER:--gc-sections ${sanitizers})

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}store/*.cpp)
list(FILTER sources EXCLUDE REGEX "/store/(gc|outbound)/")
list(FILTER sources EXCLUDE REGEX "/(bundle_writer|dedup|importer|outbound_copy|rotating_journal|\
run_matcher|sealing|snapshot|writer)\\.cpp$")
foreach(name archive/archive_messages archive/archive_reader comet/encoding comet/metadata_encoding
    comet/zip)
  list(APPEND sources ${root}uploader/${name}.cpp)
endforeach()
add_library(readers STATIC ${sources} ${root}trainer/base/safetensors_header.cpp)
set_target_properties(readers PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 24)
target_include_directories(readers PUBLIC ${root} ${root}store/include)
target_include_directories(readers SYSTEM PUBLIC ${LIBRARIES_INCLUDE_DIR})
target_link_libraries(readers PUBLIC ${libraries})

foreach(name archive bundle column imports journal safetensors)
  add_executable(fuzz_${name} fuzz_${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE readers)
endforeach()
