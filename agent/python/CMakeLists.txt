# From Python 3.12 on, one module serves every version.
set(stable_abi)
if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.26)
  set(stable_abi OPTIONAL_COMPONENTS Development.SABIModule)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${stable_abi})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind 2.9 CONFIG REQUIRED HINTS ${nanobind_folder})

# A wheel is the package, with the command inside it.
if(SKBUILD)
  set(package .)
else()
  set(package ${CMAKE_INSTALL_LIBDIR}/python/waypost)
endif()
set(built ${PROJECT_BINARY_DIR}/lib/python/waypost)

block()
  # This also makes the target for nanobind's own sources, which our warnings are not for.
  set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
  set(CMAKE_UNITY_BUILD OFF)
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN waypost ${sources})
endblock()
target_compile_options(_native PRIVATE -Wall -Wextra -Wconversion -Wshadow)
set_target_properties(_native PROPERTIES
  UNITY_BUILD ON
  COMPILE_WARNING_AS_ERROR ${WAYPOST_WARNINGS_AS_ERRORS}
  LIBRARY_OUTPUT_DIRECTORY ${built}
  INSTALL_RPATH "$ORIGIN/../..")
target_link_libraries(_native PRIVATE waypost_agent waypost_store)
# What it has linked in must not stand in for another module's copy, nor the other way round.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS _native LIBRARY DESTINATION ${package})

# `waypost run` puts the folder `dropin` on Python's path.
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  *.py *.pyi py.typed METADATA top_level.txt)
set(copies)
foreach(file ${files})
  string(REGEX REPLACE "^waypost/" "" place ${file})
  if(file STREQUAL "find_waypost.py")
    set(place dropin/waypost.py)
  elseif(file MATCHES "^comet_ml")
    set(place dropin/${file})
  endif()
  add_custom_command(OUTPUT ${built}/${place} DEPENDS ${file} COMMENT "Copying ${file}"
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${built}/${place})
  list(APPEND copies ${built}/${place})
  cmake_path(GET place PARENT_PATH folder)
  install(FILES ${built}/${place} DESTINATION ${package}/${folder})
endforeach()
add_custom_target(waypost_python_files ALL DEPENDS ${copies})
