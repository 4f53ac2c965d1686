// Takes URLs apart and percent-codes their parts, by libcurl. Any thread may call these functions.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace waypost::uploader {

/// A URL in parts.
struct Address {
  /// Scheme, host and port.
  std::string origin;
  /// The origin with the user and the password, if the address has them.
  std::string root;
  /// The path, which ends in a slash.
  std::string path;
};

/// Returns nothing unless `text` is a URL of HTTP or HTTPS. The host is put in lower case, and a
/// default port is left out. Ledgers' ids are derived from the result, so its form must not change.
std::optional<Address> parse_address(const std::string& text);

/// Escapes every byte except ASCII letters, digits and `-._~`.
std::string percent_encode(std::string_view text);

/// Turns each `%XX` into its byte, which may be NUL. A malformed escape stays as it is, and so does
/// `+`: for a query string, replace that with a space first.
std::string percent_decode(std::string_view text);

/// Returns the entries of `no_proxy` that can apply to `url`, in libcurl's form. libcurl knows no
/// `HOST:PORT`, so such an entry loses its port if that is the URL's, and is otherwise left out.
std::string hosts_without_proxy(std::string_view no_proxy, const std::string& url);

}  // namespace waypost::uploader
