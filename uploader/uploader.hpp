#pragma once

#include <functional>
#include <span>
#include <string>

#include "uploader/net/curl_network.hpp"
#include "uploader/pull/pull.hpp"
#include "uploader/sync/experiment_sync.hpp"
#include "uploader/sync/watcher.hpp"

namespace waypost::uploader {

/// The ways to talk to Comet, on the real network. While one exists, SIGINT and SIGTERM make its
/// calls return early.
class Uploader {
 public:
  /// Throws `invalid` if there is no API key, or a setting is malformed.
  Uploader(const store::Settings& settings, DeliveryOptions options);

  [[nodiscard]] const CometServer& destination() const { return destination_; }

  /// One pass over each, several at a time, with the reports in the same order. After a halt, the
  /// rest make no request and report what is left. `carried` is as in `DeliveryOptions`. To name
  /// a file is not to name its experiments, so with `carried` none of them is moved.
  void upload(std::span<const store::Path> experiments, const PackagedFiles* carried,
              const OnReport& on_report);

  /// Uploads every few seconds, through outages, until `has_run_ended()`, and then once more.
  Report follow(const store::Path& experiment, const std::function<bool()>& has_run_ended);

  /// See `Watcher`. After a signal it sends what is left once more. Returns whether nothing is.
  bool watch(const Watched& watched, const OnReport& on_report);

  // These throw `UploadAborted` if Comet cannot say.
  bool has_experiment(const std::string& key);
  /// Those that the API key may use.
  std::vector<std::string> workspaces();
  PullResult pull(const std::string& key, const store::Store& store);
  /// See probe.hpp.
  void probe(std::function<void(const std::string&, const std::string&)> say);

 private:
  /// Returns early once `is_over()`.
  void wait(Duration longest, const std::function<bool()>& is_over);

  CometServer destination_;
  DeliveryOptions options_;
  CurlNetwork network_;
  Client client_;
};

}  // namespace waypost::uploader
