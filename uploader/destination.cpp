#include "uploader/destination.hpp"

#include <algorithm>
#include <cmath>

#include <curl/curl.h>
#include <openssl/evp.h>
#include <waypost/error.hpp>

#include "store/hash.hpp"
#include "store/json.hpp"
#include "store/text.hpp"

namespace waypost::uploader {
namespace {

using store::concat;

[[noreturn]] void refuse_key(std::string_view reason) {
  throw Error(ErrorKind::invalid, concat("the API key ", reason, "; copy it from Comet again"));
}

std::string checked_api_key(const store::Settings& settings) {
  std::string key = settings.get("comet", "api_key");
  if (key.empty()) {
    throw Error(ErrorKind::invalid,
                "there is no API key; set COMET_API_KEY, or put api_key under "
                "[comet] in ~/.comet.config");
  }
  if (!std::ranges::all_of(key, [](char letter) { return letter > ' ' && letter < 0x7F; })) {
    refuse_key("has a space or another character that no key has");
  }
  if (std::ranges::count(key, '*') > 1) refuse_key("has more than one '*'");
  if (key.ends_with('*')) key.pop_back();
  if (key.empty() || key.starts_with('*')) refuse_key("lacks its first part");
  return key;
}

/// A key of a self-hosted Comet ends in `*` and its address, as base64 of JSON.
std::string address_in(const std::string& key) {
  const std::size_t star = key.find('*');
  if (star == std::string::npos) return {};
  std::string encoded = key.substr(star + 1);
  encoded.append((4 - (encoded.size() % 4)) % 4, '=');
  std::string decoded(encoded.size(), '\0');
  EVP_DecodeBlock(reinterpret_cast<unsigned char*>(decoded.data()),
                  reinterpret_cast<const unsigned char*>(encoded.data()),
                  static_cast<int>(encoded.size()));
  try {
    return store::parse_json(decoded.substr(0, decoded.find('\0'))).value("baseUrl", "");
  } catch (const std::exception&) {
    refuse_key("has a part after '*' that cannot be read");
  }
}

struct Address {
  std::string origin;
  /// With the user and password, if the address has them.
  std::string root;
  std::string path;
};

Address split_address(const std::string& address) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(url.get(), which, &text, 0);
    std::string copy = text == nullptr ? "" : text;
    curl_free(text);
    return copy;
  };
  const bool is_url = curl_url_set(url.get(), CURLUPART_URL, address.c_str(), 0) == CURLUE_OK;
  const std::string scheme = part(CURLUPART_SCHEME);
  if (!is_url || (scheme != "http" && scheme != "https")) {
    throw Error(ErrorKind::invalid,
                "Comet's address, from COMET_URL_OVERRIDE or the API key, is "
                "not a URL; write it like https://HOST/clientlib/");
  }
  std::string host = store::lower_case(part(CURLUPART_HOST));
  const std::string port = part(CURLUPART_PORT);
  if (!port.empty() && port != (scheme == "http" ? "80" : "443")) host += ":" + port;
  const std::string user = part(CURLUPART_USER);
  const std::string login = user.empty() ? "" : concat(user, ":", part(CURLUPART_PASSWORD), "@");
  std::string path = part(CURLUPART_PATH);
  if (!path.ends_with('/')) path += '/';
  return {concat(scheme, "://", host), concat(scheme, "://", login, host), path};
}

Duration timeout_of(const store::Settings& settings) {
  const std::string text = settings.get("comet_timeout", "http");
  const auto seconds = store::parse_number<double>(text.empty() ? "10" : text);
  if (!seconds || std::isnan(*seconds) || *seconds <= 0 || *seconds > 86'400) {
    throw Error(ErrorKind::invalid, concat("COMET_TIMEOUT_HTTP is ", store::in_quotes(text),
                                           "; give a number of seconds up to a day"));
  }
  return Duration(static_cast<std::int64_t>(*seconds * 1000));
}

}  // namespace

Destination::Destination(const store::Settings& settings)
    : api_key(checked_api_key(settings)),
      project(settings.get("comet", "project_name")),
      workspace(settings.get("comet", "workspace")),
      request_timeout(timeout_of(settings)),
      checks_certificate(settings.flag("comet_internal", "check_tls_certificate").value_or(true)) {
  std::string address = settings.get("comet", "url_override");
  if (address.empty()) {
    const std::string own_server = address_in(api_key);
    address = (own_server.empty() ? "https://www.comet.com" : split_address(own_server).root) +
              "/clientlib/";
  }
  const Address parts = split_address(address);
  origin = parts.origin;
  client_url = parts.root + parts.path;
  rest_url = parts.root + "/api/rest/v2/";
  id = store::content_hash(origin).substr(0, 12);
  for (const char* name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (ca_file.empty()) ca_file = store::variable(name);
  }
}

std::string Destination::sanitize(std::string text) const {
  constexpr std::string_view mask = "[API key]";
  for (const std::string& secret : {api_key, api_key.substr(0, api_key.find('*'))}) {
    for (std::size_t at = text.find(secret); at != std::string::npos;
         at = text.find(secret, at + mask.size())) {
      text.replace(at, secret.size(), mask);
    }
  }
  return store::printable(store::trim(text).substr(0, 300));
}

}  // namespace waypost::uploader
