find_package(SQLite3 3.38 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)
# Not every distribution ships a CMake package for these.
find_path(BOOST_INCLUDE_DIR boost/crc.hpp REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/encodedstream.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(ZSTD_INCLUDE_DIR zstd.h REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/store/imports/")
add_library(waypost_store STATIC ${sources})
target_include_directories(waypost_store PUBLIC ${PROJECT_SOURCE_DIR} include)
target_include_directories(waypost_store SYSTEM PRIVATE
  ${PCRE2_INCLUDE_DIR} ${RAPIDJSON_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR} ${ZSTD_INCLUDE_DIR}
  ${SQLite3_INCLUDE_DIRS} ${BOOST_INCLUDE_DIR})
target_link_libraries(waypost_store
  PUBLIC nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE ${PCRE2_LIBRARY} ${SQLite3_LIBRARIES} ${ZSTD_LIBRARY})
# GCC leaves the loops over a chunk's bytes scalar at -O2.
set_source_files_properties(format/column_codec.cpp PROPERTIES COMPILE_OPTIONS -O3)

# The importers are a library of their own, so that code which only logs does not link them.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS imports/*.cpp)
add_library(waypost_imports STATIC ${sources})
set_target_properties(waypost_imports PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(waypost_imports SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
target_link_libraries(waypost_imports PUBLIC waypost_store)

if(NOT SKBUILD)
  install(DIRECTORY include/ TYPE INCLUDE)
endif()
