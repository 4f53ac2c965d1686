#pragma once

#include <string>

#include "store/settings.hpp"
#include "uploader/network.hpp"

namespace waypost::uploader {

/// A Comet server, and how to talk to it.
struct Destination {
  /// Throws `invalid` if there is no API key, or the key or address is malformed.
  explicit Destination(const store::Settings& settings);

  /// Text from the server or from libcurl, made fit for a message: short, and without the key.
  [[nodiscard]] std::string sanitize(std::string text) const;

  std::string api_key;
  /// Ends in a slash, as does `rest_url`.
  std::string client_url;
  std::string rest_url;
  /// Scheme, host and port, without any password: for messages.
  std::string origin;
  /// Tells this server's ledger from another's.
  std::string id;
  /// For an experiment that names none.
  std::string project;
  std::string workspace;

  Duration request_timeout;
  bool checks_certificate;
  /// Replaces the usual roots, or is empty.
  std::string ca_file;
};

}  // namespace waypost::uploader
