// The entry point of the module: the ways to talk to a server, on the real network. The folders
// below it, from the bottom up:
//
// - net/: HTTP, the retry rules, rate limits and coroutines, for any server.
// - ledger/: what one server has acknowledged of one experiment.
// - destination/: the interface to a server, and the types that cross it.
// - plan/: the store minus the ledger. It makes no request.
// - sync/: sends a plan, and settles what is in doubt.
// - comet/ and mlflow/: each server's protocol, behind that interface.
// - servers/: the choice between them.
// - pull/, archive/ and airgap/: experiments that come from Comet, or travel as files.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "uploader/comet/comet_server.hpp"
#include "uploader/net/curl_network.hpp"
#include "uploader/pull/pull.hpp"
#include "uploader/servers/servers.hpp"
#include "uploader/sync/experiment_sync.hpp"
#include "uploader/sync/watcher.hpp"

namespace waypost::uploader {

/// Each call runs the event loop on the calling thread until it is done. While an uploader exists,
/// SIGINT and SIGTERM make its calls return early.
class Uploader {
 public:
  /// Throws `invalid` if a setting that the server needs is missing or malformed.
  Uploader(const store::Settings& settings, DeliveryOptions options,
           store::ServerKind kind = store::ServerKind::comet);

  [[nodiscard]] const TrackingServer& server() const { return *server_; }
  /// The server must be a Comet, as it must for `workspaces`, `pull` and `probe`.
  [[nodiscard]] const CometServer& comet() const {
    return dynamic_cast<const CometServer&>(*server_);
  }

  /// Makes one pass over each experiment, several at a time, and reports them in the order given.
  /// After an abort, the rest make no request and report what is left. `packaged_files` is as in
  /// `DeliveryOptions`. Naming a bundle is not naming its experiments, so with it none of them is
  /// moved to another project.
  void upload(std::span<const Path> experiments, const PackagedFiles* packaged_files,
              const OnReport& on_report);

  /// Uploads every few seconds, through outages, until `has_run_ended()`, and then once more.
  Report follow(const Path& experiment, const std::function<bool()>& has_run_ended);

  /// Runs a `Watcher`. After a signal it sends what is left once more. Returns whether all is sent.
  bool watch(const Watched& watched, const OnReport& on_report);

  // The remaining calls throw `UploadAborted` if the server cannot say.
  bool has_experiment(const std::string& key);
  /// Returns the workspaces that the API key may use.
  std::vector<std::string> workspaces();
  PullResult pull(const std::string& key, const store::Store& store);
  /// See comet/probe.hpp.
  void probe(std::function<void(const std::string&, const std::string&)> say);

 private:
  /// Returns early once `is_over()`.
  void wait(Duration longest, const std::function<bool()>& is_over);

  std::unique_ptr<TrackingServer> server_;
  DeliveryOptions options_;
  std::unique_ptr<CurlNetwork> network_;
  Client client_;
};

}  // namespace waypost::uploader
