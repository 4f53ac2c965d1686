#pragma once

#include <string>

#include "store/config/settings.hpp"
#include "uploader/net/network.hpp"

namespace waypost::uploader {

/// How requests get out: whose certificates count, through which proxy, and within what time.
struct TransportOptions {
  /// Throws `invalid` for a malformed setting, or a CA bundle that cannot be used.
  explicit TransportOptions(const store::Settings& settings);

  Duration request_timeout;
  /// How long a file's transfer may stand still, if a setting says.
  std::optional<Duration> upload_timeout;
  std::optional<Duration> download_timeout;

  bool checks_certificate;
  /// The roots: the host's, since our libcurl may have been built elsewhere. Empty for libcurl's.
  std::string ca_file;
  std::string ca_folder;
  /// Instead of `ca_file`: its roots, and those of the custom bundle.
  std::string ca_text;
  /// For plain HTTP. libcurl reads the other proxy variables itself, but not `HTTP_PROXY`.
  std::string http_proxy;
};

}  // namespace waypost::uploader
