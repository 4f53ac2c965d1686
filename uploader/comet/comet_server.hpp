// A Comet server as the settings describe it: its address, the API key, its limits, and what its
// error codes mean. Start here for anything that is true of Comet as a whole. What concerns one
// experiment is in comet_destination.cpp.
#pragma once

#include <string>
#include <vector>

#include "store/base/limits.hpp"
#include "store/config/settings.hpp"
#include "uploader/destination/destination.hpp"
#include "uploader/net/transport_options.hpp"
#include "uploader/net/url.hpp"

namespace waypost::uploader {

/// The traits that hold for every Comet server, with its documented limits and without an id. They
/// are for planning against a ledger when there may be no settings.
ServerTraits comet_traits();

/// Returns Comet's `sdk_error_code` from a reply's body, or 0.
std::int64_t error_code_in(const Json& body);

/// Returns the address that is set, else the one in the API key, else comet.com's. Throws
/// `invalid`.
Address address_of(const store::Settings& settings);

struct CometServer : TrackingServer {
  enum class Key : std::uint8_t { required, optional };

  /// Throws `invalid` if a required API key is missing, a setting is malformed, or a file in the
  /// current folder would redirect the key (see folder_settings.hpp).
  explicit CometServer(const store::Settings& settings, Key need = Key::required);

  [[nodiscard]] std::unique_ptr<Destination> destination(Client& client,
                                                         std::string key) const override;
  /// Reads the settings for timeouts and certificates, which only a command that connects needs.
  /// Throws `invalid` for a malformed one, or a CA bundle that cannot be used.
  TransportOptions configure_transport(const store::Settings& settings) override;
  [[nodiscard]] Host host() const override;
  /// Returns a client for the storage that Comet redirects files to. It has a backoff of its own,
  /// so that the storage's troubles abort no request to Comet.
  [[nodiscard]] Client storage_client(const Client& api) const;

  /// Makes text from the server or from libcurl fit for a message: short, and without the key.
  [[nodiscard]] std::string sanitize(std::string text) const;
  /// Whether the address is this server's, and so may be given the key.
  [[nodiscard]] bool is_own(const std::string& url) const;
  /// Whether a file's transfer may be redirected to `url`: it must be HTTPS, or HTTP if Comet is.
  [[nodiscard]] bool may_visit(const std::string& url) const;

  std::string api_key;
  /// The variable or file that the key is from, or empty.
  std::string key_source;
  /// The headers of every request: the key, and any header that the settings add.
  std::vector<std::string> headers;
  /// Scheme, host, port and any password.
  std::string root_url;
  /// The base of the SDK's own routes, which ends in a slash.
  std::string client_url;
  bool compresses;
  /// A file of this size is sent in parts, straight to S3, where the server allows that.
  std::uint64_t multipart_bytes;
  /// How long the addresses of the parts stay valid, if a setting says.
  std::optional<std::uint64_t> multipart_seconds;
  /// How long Comet may work on the list of files, and on starting or completing an upload in
  /// parts.
  Duration list_timeout = std::chrono::minutes(10);
  Duration completion_timeout = std::chrono::minutes(15);
  /// How long a file whose completion got no answer is looked for.
  Duration completion_patience = std::chrono::minutes(5);

 private:
  enum class Sender : std::uint8_t { comet, storage };
  [[nodiscard]] RequestResult interpret(const HttpReply& reply, Sender sender) const;
  std::vector<std::string> secrets_;
};

}  // namespace waypost::uploader
