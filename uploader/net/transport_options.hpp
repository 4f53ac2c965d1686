// The settings that say how requests get out: whose certificates are trusted, which proxy is used,
// and how long a request may take. transfer.cpp applies them to each request.
#pragma once

#include <string>

#include "store/config/settings.hpp"
#include "uploader/net/network.hpp"

namespace waypost::uploader {

struct TransportOptions {
  /// Takes what the host and the usual variables say, for any server. Both constructors throw
  /// `invalid` for a malformed setting, or a CA bundle that cannot be used.
  TransportOptions();
  /// Adds Comet's settings.
  explicit TransportOptions(const store::Settings& settings);

  /// Adds the certificates in `file`, which `setting` names, unless it is empty. Throws `invalid`.
  void trust_also(std::string_view setting, const std::string& file);

  Duration request_timeout = std::chrono::seconds(10);
  /// How long a file's transfer may stand still. If no setting says, that follows from
  /// `request_timeout`.
  std::optional<Duration> upload_timeout;
  std::optional<Duration> download_timeout;

  bool checks_certificate = true;
  /// The host's trusted roots, since our libcurl may have been built elsewhere. If these are empty,
  /// libcurl uses its own.
  std::string ca_file;
  std::string ca_folder;
  /// Certificates in PEM form that replace `ca_file`, with those of the custom bundle among them.
  std::string ca_text;
  /// A PEM file with the certificate and the key that identify this client to the server.
  std::string client_certificate;
  /// The proxy for plain HTTP. libcurl reads the other proxy variables itself, but not
  /// `HTTP_PROXY`.
  std::string http_proxy;
};

}  // namespace waypost::uploader
