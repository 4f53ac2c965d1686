// The settings that say how requests get out: whose certificates are trusted, which proxy is used,
// and how long a request may take. The variables that all HTTP clients share are read here, and
// each server adds its own. transfer.cpp applies them to each request.
#pragma once

#include <string>
#include <vector>

#include "uploader/net/network.hpp"

namespace waypost::uploader {

struct TransportOptions {
  /// `origin` is the server's. Throws `invalid` if it uses TLS, and a CA bundle cannot be used.
  explicit TransportOptions(std::string_view origin);

  /// Adds the certificates of a file, or of each file in a folder, to the trusted ones. `setting`
  /// is where the path is from, and an empty path adds nothing. Throws `invalid` if there are none.
  void trust_also(std::string_view setting, const std::string& path);

  Duration request_timeout = std::chrono::seconds(10);
  /// How long a read, and a file's transfer, may stand still. If these are empty, that follows from
  /// `request_timeout`.
  std::optional<Duration> read_timeout;
  std::optional<Duration> upload_timeout;
  std::optional<Duration> download_timeout;

  bool checks_certificate = true;
  /// The setting that a message names as the cure for an untrusted certificate.
  std::string ca_setting = "REQUESTS_CA_BUNDLE";
  /// The host's trusted roots, since our libcurl may have been built elsewhere. If these are empty,
  /// libcurl uses its own.
  std::string ca_file;
  std::string ca_folder;
  /// Certificates in PEM form that replace `ca_file`.
  std::string ca_text;
  /// A PEM file with the certificate and the key that identify this client to the server.
  std::string client_certificate;
  /// libcurl reads the other proxy variables itself, but not `HTTP_PROXY`, nor a port in
  /// `NO_PROXY`.
  std::string http_proxy;
  std::string no_proxy;
  /// A sentence for each setting that is ignored.
  std::vector<std::string> warnings;
};

}  // namespace waypost::uploader
