find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(waypost ${sources})
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_OPTIONS -O1)
target_link_libraries(waypost PRIVATE
  waypost_agent waypost_uploader CLI11::CLI11 OpenSSL::Crypto
  # Its library would bring a second C++ runtime into a wheel.
  $<IF:$<BOOL:${SKBUILD}>,fmt::fmt-header-only,fmt::fmt>)
install(TARGETS waypost)

if(WAYPOST_TESTS)
  file(GLOB sources CONFIGURE_DEPENDS bench/*.cpp)
  add_executable(waypost-bench EXCLUDE_FROM_ALL ${sources})
  find_package(SQLite3 REQUIRED)
  target_include_directories(waypost-bench SYSTEM PRIVATE ${SQLite3_INCLUDE_DIRS})
  target_link_libraries(waypost-bench PRIVATE
    waypost_agent waypost_store fmt::fmt ${SQLite3_LIBRARIES})
endif()

if(WAYPOST_TESTS AND WAYPOST_TRAINER)
  file(GLOB sources CONFIGURE_DEPENDS bench/trainer/*.cpp)
  add_executable(waypost-trainer-bench EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(waypost-trainer-bench PRIVATE waypost_recipes fmt::fmt)
endif()
