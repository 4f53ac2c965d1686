# Finding and reading data files is a library of its own, since the `waypost` command needs it even
# in a build without the trainer.
find_package(ZLIB REQUIRED)
add_library(waypost_data_source STATIC
  ${CMAKE_CURRENT_LIST_DIR}/data_source.cpp ${CMAKE_CURRENT_LIST_DIR}/decompression.cpp)
target_include_directories(waypost_data_source SYSTEM PRIVATE ${ZSTD_INCLUDE_DIR})
target_link_libraries(waypost_data_source PUBLIC waypost_store PRIVATE ZLIB::ZLIB ${ZSTD_LIBRARY})
