find_package(yaml-cpp 0.8 REQUIRED)
# Not every distribution has CMake files for utf8proc.
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

# Files that include LibTorch are slow to compile, so each target compiles its own together.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 24)
# For at::parallel_for. The flag is not linked with, so that the runtime is LibTorch's own.
add_compile_options(-fopenmp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp base/*.cpp distributed/*.cpp loop/*.cpp optimizers/*.cpp)
list(FILTER sources EXCLUDE REGEX "/mpi_module\\.cpp$")
add_library(waypost_trainer SHARED ${sources} ${PROJECT_SOURCE_DIR}/agent/os/gpus.cpp)
add_library(waypost::trainer ALIAS waypost_trainer)
set_target_properties(waypost_trainer PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(waypost_trainer PUBLIC include)
target_link_libraries(waypost_trainer
  PUBLIC waypost_agent waypost_torch
  PRIVATE waypost_kernels waypost_store ${CMAKE_DL_LIBS})
target_link_options(waypost_trainer PRIVATE LINKER:--no-undefined)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
set(mpi_family none)
if(MPI_FOUND)
  file(STRINGS ${MPI_CXX_HEADER_DIR}/mpi.h is_open_mpi REGEX "define OPEN_MPI")
  set(mpi_family $<IF:$<BOOL:${is_open_mpi}>,open_mpi,mpich>)
  add_library(waypost_mpi MODULE distributed/mpi_module.cpp)
  target_include_directories(waypost_mpi PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(waypost_mpi PRIVATE MPI::MPI_CXX)
  add_dependencies(waypost_trainer waypost_mpi)
  install(TARGETS waypost_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
target_compile_definitions(waypost_trainer PRIVATE WAYPOST_MPI_FAMILY=${mpi_family})

file(GLOB sources CONFIGURE_DEPENDS text/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(data_source|decompression)\\.cpp$")
add_library(waypost_text STATIC ${sources})
target_include_directories(waypost_text SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(waypost_text PUBLIC waypost_agent waypost_data_source
  PRIVATE ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})

file(GLOB sources CONFIGURE_DEPENDS layers/*.cpp models/*.cpp program/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(waypost_recipes STATIC ${sources})
target_link_libraries(waypost_recipes PUBLIC waypost_kernels waypost_trainer waypost_text
  PRIVATE yaml-cpp::yaml-cpp ${CMAKE_DL_LIBS})

add_executable(waypost-train program/main.cpp)
target_link_libraries(waypost-train PRIVATE waypost_recipes)
install(TARGETS waypost-train waypost_trainer)
if(EXISTS ${libraries_folder})
  install(DIRECTORY ${libraries_folder}/runtime/ TYPE LIB)
endif()

if(TARGET waypost_mpi)
  # Even in a wheel, this loads the very MPI that it was built with.
  set_target_properties(waypost_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
if(SKBUILD)
  add_subdirectory(wheel)
  return()
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/waypost)
configure_file(waypostTrainer.cmake.in waypostTrainer.cmake @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/waypostTrainer.cmake DESTINATION ${package_folder})
install(DIRECTORY include/ TYPE INCLUDE)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/waypost)
install(DIRECTORY recipes DESTINATION ${CMAKE_INSTALL_DATADIR}/waypost)
