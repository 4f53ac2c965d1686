include(CMakePackageConfigHelpers)

file(GLOB sources CONFIGURE_DEPENDS *.cpp capture/*.cpp launch/*.cpp os/*.cpp run/*.cpp
  start/*.cpp)
if(SKBUILD AND NOT WAYPOST_TRAINER)
  # A wheel's module and command each hold it, so that they can each hold their C++ runtime too.
  add_library(waypost_agent STATIC ${sources})
else()
  add_library(waypost_agent SHARED ${sources})
endif()
add_library(waypost::agent ALIAS waypost_agent)
set_target_properties(waypost_agent PROPERTIES
  OUTPUT_NAME waypost EXPORT_NAME agent VERSION ${PROJECT_VERSION} SOVERSION 0)
target_compile_features(waypost_agent PUBLIC cxx_std_20)
target_include_directories(waypost_agent PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/store/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(waypost_agent PRIVATE waypost_store ${CMAKE_DL_LIBS})
# Its threads and its exit handler outlive a dlclose.
target_link_options(waypost_agent PRIVATE LINKER:-z,nodelete)

if(SKBUILD)
  if(WAYPOST_TRAINER)
    install(TARGETS waypost_agent)
  endif()
  return()
endif()

execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
  OUTPUT_VARIABLE cxx_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(NORMAL_PATH cxx_runtime)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/waypost)
configure_package_config_file(waypostConfig.cmake.in waypostConfig.cmake
  INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(waypostConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS waypost_agent EXPORT waypostTargets)
install(EXPORT waypostTargets NAMESPACE waypost:: DESTINATION ${package_folder})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES
  ${CMAKE_CURRENT_BINARY_DIR}/waypostConfig.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/waypostConfigVersion.cmake
  DESTINATION ${package_folder})
