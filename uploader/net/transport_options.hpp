// The settings that say how requests get out: whose certificates are trusted, which proxy is used,
// and how long a request may take. transfer.cpp applies them to each request.
#pragma once

#include <string>

#include "store/config/settings.hpp"
#include "uploader/net/network.hpp"

namespace waypost::uploader {

struct TransportOptions {
  /// Throws `invalid` for a malformed setting, or a CA bundle that cannot be used.
  explicit TransportOptions(const store::Settings& settings);

  Duration request_timeout;
  /// How long a file's transfer may stand still. If no setting says, that follows from
  /// `request_timeout`.
  std::optional<Duration> upload_timeout;
  std::optional<Duration> download_timeout;

  bool checks_certificate;
  /// The host's trusted roots, since our libcurl may have been built elsewhere. If these are empty,
  /// libcurl uses its own.
  std::string ca_file;
  std::string ca_folder;
  /// Certificates in PEM form that replace `ca_file`, with those of the custom bundle among them.
  std::string ca_text;
  /// The proxy for plain HTTP. libcurl reads the other proxy variables itself, but not
  /// `HTTP_PROXY`.
  std::string http_proxy;
};

}  // namespace waypost::uploader
