find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(SQLite3 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS query/*.cpp)
add_library(waypost_query STATIC ${sources})
target_include_directories(waypost_query SYSTEM PRIVATE ${SQLite3_INCLUDE_DIRS})
target_link_libraries(waypost_query PUBLIC waypost_uploader PRIVATE ${SQLite3_LIBRARIES})

add_subdirectory(ui)

# CLI11 is slow to optimize, and parsing needs no speed.
file(GLOB sources CONFIGURE_DEPENDS cli/args/*.cpp)
add_library(waypost_args OBJECT ${sources})
target_compile_options(waypost_args PRIVATE -O1)
target_link_libraries(waypost_args PRIVATE waypost_store CLI11::CLI11
  # The library of fmt would bring a second C++ runtime into a wheel.
  PUBLIC $<IF:$<BOOL:${SKBUILD}>,fmt::fmt-header-only,fmt::fmt>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER sources EXCLUDE REGEX "/cli/args/")
add_executable(waypost ${sources})
set_target_properties(waypost PROPERTIES UNITY_BUILD_BATCH_SIZE 22)
target_include_directories(waypost SYSTEM PRIVATE ${SQLite3_INCLUDE_DIRS})
target_link_libraries(waypost PRIVATE
  waypost_args waypost_agent waypost_data_source waypost_imports waypost_ui ${SQLite3_LIBRARIES})
install(TARGETS waypost)

if(WAYPOST_TESTS)
  file(GLOB sources CONFIGURE_DEPENDS bench/*.cpp)
  add_executable(waypost-bench EXCLUDE_FROM_ALL ${sources})
  target_include_directories(waypost-bench SYSTEM PRIVATE ${SQLite3_INCLUDE_DIRS})
  target_link_libraries(waypost-bench PRIVATE
    waypost_agent waypost_store fmt::fmt ${SQLite3_LIBRARIES})
endif()
