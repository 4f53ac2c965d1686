#pragma once

#include <string>
#include <vector>

#include "store/base/limits.hpp"
#include "store/config/settings.hpp"

namespace waypost::uploader {

/// Comet's documented limits, and the settings that change them.
struct ServerLimits {
  std::size_t batch_points = 1000;
  /// Comet thins a series past this, so reading it back proves nothing about what is absent.
  std::size_t points_kept = 15'000;
  /// For a run that is still going: points, and pieces of output. 0 for no limit.
  std::uint64_t live_items_a_minute = 12'000;
  /// A file of this size goes in parts, straight to S3, where the server allows that.
  std::uint64_t multipart_bytes = 50 * store::mebibyte;
  std::uint64_t multipart_seconds = 10'800;
};

/// A URL in parts.
struct Address {
  /// Scheme, host and port.
  std::string origin;
  /// The same with the user and password, if the address has them.
  std::string root;
  /// Ends in a slash.
  std::string path;
};

/// The address that is set, else the one in the API key, else comet.com's. Throws `invalid`.
Address address_of(const store::Settings& settings);

/// A Comet server, and what to say to it.
struct CometServer {
  enum class Key : std::uint8_t { required, optional };

  /// Throws `invalid` if a required API key is missing, a setting is malformed, or a file in the
  /// current folder would redirect the key (see folder_settings.hpp).
  explicit CometServer(const store::Settings& settings, Key need = Key::required);

  /// Text from the server or from libcurl, made fit for a message: short, and without the key.
  [[nodiscard]] std::string sanitize(std::string text) const;
  /// Whether the address is this server's, and so may be given the key.
  [[nodiscard]] bool is_own(const std::string& url) const;
  /// Whether the server may send us there with a file: HTTP, and no less safe than itself.
  [[nodiscard]] bool may_visit(const std::string& url) const;

  std::string api_key;
  /// The variable or file that it is from, or empty.
  std::string key_source;
  /// The key, and any header that the settings add.
  std::vector<std::string> headers;
  /// Scheme, host, port and any password.
  std::string root_url;
  /// Ends in a slash.
  std::string client_url;
  /// Without the password: for messages.
  std::string origin;
  /// Tells this server's ledger from another's.
  std::string id;
  /// For an experiment that names none.
  std::string project;
  std::string workspace;

  bool compresses;
  ServerLimits quotas;

 private:
  std::vector<std::string> secrets_;
};

}  // namespace waypost::uploader
