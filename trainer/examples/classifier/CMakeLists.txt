cmake_minimum_required(VERSION 3.25)
project(classifier LANGUAGES CXX)

find_package(waypost REQUIRED COMPONENTS trainer)
add_executable(classifier classifier.cpp)
target_link_libraries(classifier PRIVATE waypost::trainer)
