find_package(yaml-cpp 0.8 REQUIRED)
# Not every distribution has CMake files for utf8proc.
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
block(PROPAGATE Torch_VERSION TORCH_CXX_FLAGS TORCH_INCLUDE_DIRS)
  # LibTorch warns of optional parts that it was built without.
  set(CMAKE_MESSAGE_LOG_LEVEL ERROR)
  find_package(Torch REQUIRED GLOBAL)
endblock()
if(TARGET caffe2::mkl AND NOT MKL_ROOT)
  # With no root, these name folders under /lib that would end up in the program's search path.
  set_property(TARGET caffe2::mkl PROPERTY INTERFACE_LINK_DIRECTORIES)
endif()
if(Torch_VERSION VERSION_LESS 2.4)
  message(FATAL_ERROR "The LibTorch in ${Torch_DIR} is version ${Torch_VERSION}, and Waypost "
    "needs 2.4 or later")
endif()
if(TORCH_CXX_FLAGS MATCHES "_GLIBCXX_USE_CXX11_ABI=0")
  message(FATAL_ERROR "The LibTorch in ${Torch_DIR} has the old C++ string ABI, which the other "
    "libraries cannot link with; use a cxx11-ABI build, as every one from 2.7 on is")
endif()

# Files that include LibTorch are slow to compile, so each target compiles its own together.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 24)
# For at::parallel_for. The runtime is not linked, so that it is always LibTorch's own.
add_compile_options(-fopenmp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp base/*.cpp loop/*.cpp optimizers/*.cpp)
add_library(waypost_trainer SHARED ${sources} ${PROJECT_SOURCE_DIR}/agent/os/gpus.cpp)
add_library(waypost::trainer ALIAS waypost_trainer)
set_target_properties(waypost_trainer PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(waypost_trainer PUBLIC include)
target_link_libraries(waypost_trainer
  PUBLIC waypost_agent torch
  PRIVATE waypost_kernels waypost_store ${CMAKE_DL_LIBS})

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(MPI_FOUND)
  add_library(waypost_mpi MODULE mpi/mpi.cpp)
  target_include_directories(waypost_mpi PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(waypost_mpi PRIVATE MPI::MPI_CXX)
  add_dependencies(waypost_trainer waypost_mpi)
  install(TARGETS waypost_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR})
else()
  message(WARNING "There is no MPI, so the trainer will run on one rank only")
endif()

file(GLOB sources CONFIGURE_DEPENDS text/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(data_source|decompression)\\.cpp$")
add_library(waypost_text STATIC ${sources})
target_include_directories(waypost_text SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(waypost_text PUBLIC waypost_agent waypost_data_source
  PRIVATE ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})

file(GLOB sources CONFIGURE_DEPENDS layers/*.cpp models/*.cpp program/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(waypost_recipes STATIC ${sources})
target_link_libraries(waypost_recipes PUBLIC waypost_kernels waypost_trainer waypost_text PRIVATE yaml-cpp::yaml-cpp)
target_link_options(waypost_recipes INTERFACE LINKER:--copy-dt-needed-entries)

add_executable(waypost-train program/main.cpp)
target_link_libraries(waypost-train PRIVATE waypost_recipes)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/waypost)
find_path(torch_include_folder ATen/ATen.h PATHS ${TORCH_INCLUDE_DIRS} ${Torch_DIR}/../../../include
  NO_DEFAULT_PATH NO_CACHE REQUIRED)
get_target_property(torch_library torch LOCATION)
cmake_path(GET torch_library PARENT_PATH torch_library_folder)
configure_file(waypostTrainer.cmake.in waypostTrainer.cmake @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/waypostTrainer.cmake DESTINATION ${package_folder})
install(TARGETS waypost-train waypost_trainer)
install(DIRECTORY include/ TYPE INCLUDE)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/waypost)
install(DIRECTORY recipes DESTINATION ${CMAKE_INSTALL_DATADIR}/waypost)
