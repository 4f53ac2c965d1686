# Finds the one LibTorch that the trainer is built against, and defines the target `waypost_torch`.
# It is the folder WAYPOST_TORCH, or else the `torch` that the build's Python would import. No other
# place is searched, so the build never takes a LibTorch that the user did not mean.
#
# The libraries are linked by path. LibTorch's own CMake package would insist on a whole CUDA
# toolkit, and on a C++ compiler that its nvcc accepts, just to link.
#
# This sets `torch_folder`, `torch_version` and `torch_cuda`, which is CUDA's major version, or is
# empty for a LibTorch without CUDA. It is for the top directory.
set(WAYPOST_TORCH "$ENV{WAYPOST_TORCH}" CACHE PATH
  "The folder of the package `torch` or of a LibTorch, if it is not that of the build's Python")

function(find_torch_of_python result)
  find_package(Python QUIET COMPONENTS Interpreter)
  # While pip builds a wheel, it hides the installed packages by variables, which -E ignores.
  foreach(option -B -E)
    execute_process(OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET
      COMMAND ${Python_EXECUTABLE} ${option} -c
      "import importlib.util as u, os; print(os.path.dirname(u.find_spec('torch').origin))")
    if(folder)
      set(${result} ${folder} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "The trainer needs PyTorch, and the Python ${Python_EXECUTABLE} has none. "
    "Install it, or set WAYPOST_TORCH to the folder of the package `torch` or of a LibTorch. pip "
    "hides a PyTorch that is on PYTHONPATH, as a module's is. For that, run:\n"
    "  export WAYPOST_TORCH=$(python -c 'import torch; print(torch.__path__[0])')")
endfunction()

# Sets `result` to the library that the loader gives LibTorch for a name that matches `pattern`, or
# to nothing. To link that very file keeps a second OpenMP or CUDA runtime out of the process.
function(find_library_of_torch result pattern)
  string(REGEX MATCH "\t(${pattern})[-.][^ ]* => (/[^\n]*) \\(0x" found "${torch_dependencies}")
  set(${result} "" PARENT_SCOPE)
  if(found)
    cmake_path(SET path NORMALIZE "${CMAKE_MATCH_2}")
    set(${result} ${path} PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the header folders of those toolkits that have LibTorch's major version.
function(find_toolkit_headers result)
  find_program(nvcc NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc NO_CACHE)
  set(folders)
  get_filename_component(nvcc_folder "${nvcc}" DIRECTORY)
  foreach(root ${nvcc_folder}/.. $ENV{CUDA_HOME} /usr/local/cuda /usr)
    cmake_path(SET folder NORMALIZE ${root}/include)
    if(EXISTS ${folder}/cuda_runtime_api.h)
      file(STRINGS ${folder}/cuda_runtime_api.h version REGEX "^#define CUDART_VERSION")
      if(version MATCHES " ${torch_cuda}[0-9][0-9][0-9]$")
        list(APPEND folders ${folder})
      endif()
    endif()
  endforeach()
  set(${result} ${folders} PARENT_SCOPE)
endfunction()

# Adds CUDA and NCCL to the target. The headers come from beside the libraries that LibTorch loads,
# since the layout of its classes depends on NCCL's version, and a toolkit only fills the gaps.
function(add_cuda_to_torch)
  find_library_of_torch(nccl libnccl)
  find_library_of_torch(cudart libcudart)
  set(places)
  foreach(library ${nccl} ${cudart})
    cmake_path(SET folder NORMALIZE ${library}/../../include)
    list(APPEND places ${folder})
  endforeach()
  cmake_path(SET packages NORMALIZE ${torch_folder}/../nvidia)
  file(GLOB of_pip ${packages}/*/include)
  find_toolkit_headers(of_toolkits)
  foreach(header nccl.h cuda_runtime.h cublas_v2.h cusolverDn.h cusparse.h crt/host_config.h
      nv/target)
    unset(folder)
    find_path(folder ${header} HINTS ${places} ${of_pip} ${of_toolkits} $ENV{NCCL_ROOT}/include
      NO_DEFAULT_PATH NO_CACHE)
    if(NOT folder AND header STREQUAL "nccl.h")
      message(FATAL_ERROR "The LibTorch in ${torch_folder} has CUDA, and NCCL's header nccl.h is "
        "not beside it. Set NCCL_ROOT to the folder of the NCCL that it was built with.")
    elseif(NOT folder)
      message(FATAL_ERROR "The LibTorch in ${torch_folder} is for CUDA ${torch_cuda}, whose header "
        "${header} is missing. Put the nvcc of a CUDA ${torch_cuda} toolkit on PATH, or set "
        "CUDA_HOME. Beside pip's PyTorch, NVIDIA's packages will do too:\n"
        "  pip install 'cuda-toolkit[cccl,crt,nvcc,nvvm]==${torch_cuda}.*'")
    endif()
    target_include_directories(waypost_torch SYSTEM INTERFACE ${folder})
  endforeach()
  target_compile_definitions(waypost_torch INTERFACE USE_C10D_NCCL WAYPOST_TORCH_CUDA)
  target_link_libraries(waypost_torch INTERFACE
    "$<LINK_LIBRARY:always,${torch_folder}/lib/libtorch_cuda.so,${torch_folder}/lib/libc10_cuda.so>"
    ${cudart} ${nccl})
endfunction()

# LibTorch's CUDA operators register themselves when they are loaded, so --as-needed must keep them.
set(CMAKE_LINK_LIBRARY_USING_always
  "LINKER:--push-state,--no-as-needed" "<LINK_ITEM>" "LINKER:--pop-state")
set(CMAKE_LINK_LIBRARY_USING_always_SUPPORTED ON)

block(PROPAGATE torch_folder torch_version torch_cuda)
  set(torch_folder ${WAYPOST_TORCH})
  if(NOT torch_folder)
    find_torch_of_python(torch_folder)
  endif()
  if(EXISTS ${torch_folder}/lib/libtorch_cpu.so AND NOT EXISTS ${torch_folder}/include/ATen)
    # Conda's package `torch` has only links to the libraries in its environment.
    file(REAL_PATH ${torch_folder}/lib/libtorch_cpu.so library)
    cmake_path(SET torch_folder NORMALIZE ${library}/../..)
    string(REGEX REPLACE "/$" "" torch_folder ${torch_folder})
  endif()
  set(package share/cmake/Torch/TorchConfig)
  foreach(part lib/libtorch_cpu.so include/ATen ${package}.cmake ${package}Version.cmake)
    if(NOT EXISTS ${torch_folder}/${part})
      message(FATAL_ERROR "${torch_folder} is not a LibTorch, since it lacks ${part}. Set "
        "WAYPOST_TORCH to the full path of the package `torch` or of a LibTorch.")
    endif()
  endforeach()

  file(STRINGS ${torch_folder}/${package}Version.cmake line REGEX "^set\\(PACKAGE_VERSION \"")
  string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" torch_version "${line}")
  if(torch_version VERSION_LESS 2.4)
    message(FATAL_ERROR "The LibTorch in ${torch_folder} is version ${torch_version}, and Waypost "
      "needs 2.4 or later")
  endif()
  file(STRINGS ${torch_folder}/${package}.cmake has_old_abi REGEX "_GLIBCXX_USE_CXX11_ABI=0")
  if(has_old_abi)
    message(FATAL_ERROR "The LibTorch in ${torch_folder} has the old C++ string ABI, which the "
      "other libraries cannot link with; use a cxx11-ABI build, as every one from 2.7 on is")
  endif()

  set(torch_cuda "")
  set(top_library ${torch_folder}/lib/libtorch_cpu.so)
  if(EXISTS ${torch_folder}/lib/libtorch_cuda.so)
    set(top_library ${torch_folder}/lib/libtorch_cuda.so)
    file(STRINGS ${torch_folder}/lib/libc10_cuda.so name REGEX "^libcudart.*\\.so\\.[0-9]"
      LIMIT_COUNT 1)
    string(REGEX REPLACE ".*\\.so\\.([0-9]+).*" "\\1" torch_cuda "${name}")
  endif()
  execute_process(COMMAND ldd ${top_library} OUTPUT_VARIABLE torch_dependencies ERROR_QUIET)
  # A login node may lack the driver's library, which linking does not need.
  string(REPLACE "libcuda.so.1 => not found" "" torch_dependencies "${torch_dependencies}")
  if(torch_dependencies MATCHES "\t([^ \n]+) => not found")
    message(FATAL_ERROR "The LibTorch in ${torch_folder} needs ${CMAKE_MATCH_1}, which cannot be "
      "found. Load the module that has it, or put its folder on LD_LIBRARY_PATH.")
  endif()

  add_library(waypost_torch INTERFACE)
  target_include_directories(waypost_torch SYSTEM INTERFACE
    ${torch_folder}/include ${torch_folder}/include/torch/csrc/api/include)
  target_compile_definitions(waypost_torch INTERFACE USE_DISTRIBUTED)
  find_library_of_torch(openmp "libgomp|libiomp5|libomp")
  target_link_libraries(waypost_torch INTERFACE
    ${torch_folder}/lib/libtorch_cpu.so ${torch_folder}/lib/libc10.so ${openmp})
  # LibTorch's own needs are met when it is loaded.
  target_link_options(waypost_torch INTERFACE LINKER:--allow-shlib-undefined)
  if(torch_cuda)
    add_cuda_to_torch()
  endif()
  message(STATUS "The trainer uses LibTorch ${torch_version} in ${torch_folder}")
endblock()
