#pragma once

#include <functional>
#include <string>

#include "uploader/curl_network.hpp"
#include "uploader/delivery.hpp"

namespace waypost::uploader {

/// The ways to upload, on the real network. While one exists, SIGINT and SIGTERM make its calls
/// return early.
class Uploader {
 public:
  /// Throws `invalid` if there is no API key, or a setting is malformed.
  Uploader(const store::Settings& settings, DeliveryOptions options);

  /// One pass. After a halt, later calls make no request and report what is left.
  Report upload(const store::Path& experiment);

  /// Uploads every few seconds, through outages, until `has_run_ended()`, and then once more.
  Report follow(const store::Path& experiment, const std::function<bool()>& has_run_ended);

  /// Whether Comet has the key. Throws `Halt` if it cannot say.
  bool look_up(const std::string& key);

 private:
  /// Returns early once `is_over()`.
  void wait(Duration longest, const std::function<bool()>& is_over);

  Destination destination_;
  DeliveryOptions options_;
  CurlNetwork network_;
  Client client_;
};

}  // namespace waypost::uploader
