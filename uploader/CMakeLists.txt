find_package(CURL 7.80 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
# Debian's CMake package for libzip wants programs that its -dev package does not bring.
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
# Asio needs only Boost's headers, which can be installed without a CMake package.
find_path(ASIO_INCLUDE_DIR boost/asio/io_context.hpp REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(waypost_uploader STATIC ${sources})
target_include_directories(waypost_uploader SYSTEM PRIVATE ${ASIO_INCLUDE_DIR} ${ZIP_INCLUDE_DIR})
# In a unity build, GCC takes a source file for a header, and its coroutines' frames for shared.
target_compile_options(waypost_uploader PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_link_libraries(waypost_uploader
  PUBLIC waypost_store
  PRIVATE CURL::libcurl OpenSSL::Crypto ZLIB::ZLIB ${ZIP_LIBRARY})
