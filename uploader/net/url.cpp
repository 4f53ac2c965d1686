#include "uploader/net/url.hpp"

#include <memory>
#include <new>

#include <curl/curl.h>

#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

using CurlText = std::unique_ptr<char, void (*)(void*)>;

}  // namespace

std::optional<Address> parse_address(const std::string& text) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* found = nullptr;
    curl_url_get(url.get(), which, &found, 0);
    const CurlText owned(found, curl_free);
    return std::string(owned ? found : "");
  };
  const bool is_url = curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  const std::string scheme = part(CURLUPART_SCHEME);
  if (!is_url || (scheme != "http" && scheme != "https")) return std::nullopt;
  std::string host = store::lower_case(part(CURLUPART_HOST));
  const std::string port = part(CURLUPART_PORT);
  if (!port.empty() && port != (scheme == "http" ? "80" : "443")) host += ":" + port;
  const std::string user = part(CURLUPART_USER);
  const std::string login = user.empty() ? "" : concat(user, ":", part(CURLUPART_PASSWORD), "@");
  std::string path = part(CURLUPART_PATH);
  if (!path.ends_with('/')) path += '/';
  return Address{concat(scheme, "://", host), concat(scheme, "://", login, host), path};
}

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

std::string hosts_without_proxy(std::string_view no_proxy, const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parts(curl_url(), curl_url_cleanup);
  char* digits = nullptr;
  curl_url_set(parts.get(), CURLUPART_URL, url.c_str(), 0);
  curl_url_get(parts.get(), CURLUPART_PORT, &digits, CURLU_DEFAULT_PORT);
  const CurlText port(digits, curl_free);
  std::string hosts;
  for (std::string_view entry : store::split(no_proxy, ", ")) {
    const std::size_t colon = entry.rfind(':');
    // An IPv6 address has colons of its own, and is in brackets if a port follows.
    const bool is_bracketed = entry.starts_with('[');
    if (colon != std::string_view::npos &&
        (is_bracketed ? entry[colon - 1] == ']' : entry.find(':') == colon)) {
      if (!port || entry.substr(colon + 1) != port.get()) continue;
      entry = entry.substr(0, colon);
    }
    if (is_bracketed) entry = entry.substr(1, entry.size() - 2);
    hosts += concat(hosts.empty() ? "" : ",", entry);
  }
  return hosts;
}

}  // namespace waypost::uploader
