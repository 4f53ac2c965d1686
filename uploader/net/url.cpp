#include "uploader/net/url.hpp"

#include <memory>
#include <new>

#include <curl/curl.h>

namespace waypost::uploader {
namespace {

using CurlText = std::unique_ptr<char, void (*)(void*)>;

}  // namespace

// libcurl takes a length of 0 to mean "up to the first NUL", so empty text must not reach it.

std::string percent_encode(std::string_view text) {
  if (text.empty()) return {};
  const CurlText coded(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())),
                       curl_free);
  return coded ? coded.get() : throw std::bad_alloc();
}

std::string percent_decode(std::string_view text) {
  if (text.empty()) return {};
  int size = 0;
  const CurlText plain(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size), curl_free);
  return plain ? std::string(plain.get(), static_cast<std::size_t>(size)) : throw std::bad_alloc();
}

}  // namespace waypost::uploader
