find_package(yaml-cpp 0.8 REQUIRED)
block(PROPAGATE Torch_VERSION TORCH_CXX_FLAGS)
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

add_library(waypost_trainer STATIC
  config.cpp corpus.cpp earlier_training.cpp progress.cpp setting_table.cpp training.cpp)
target_link_libraries(waypost_trainer
  PUBLIC waypost_agent waypost_store
  PRIVATE waypost_learner yaml-cpp::yaml-cpp)

# Files that include LibTorch are slow to compile, so they are few and compiled together.
add_library(waypost_learner STATIC fused_adamw.cpp gpt.cpp learner.cpp)
target_link_libraries(waypost_learner PRIVATE waypost_agent waypost_kernels torch)

add_executable(waypost-train main.cpp)
target_link_libraries(waypost-train PRIVATE waypost_trainer)

install(TARGETS waypost-train)
install(DIRECTORY recipes DESTINATION ${CMAKE_INSTALL_DATADIR}/waypost)
