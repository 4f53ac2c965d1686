#pragma once

#include <memory>
#include <optional>

#include "uploader/net/rate_limiter.hpp"
#include "uploader/sync/remote_lease.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// Brings one experiment on Comet up to date with the store, as often as it is asked to. It keeps
/// its claim on the experiment from one pass to the next, unless a pass breaks off.
class ExperimentSync {
 public:
  ExperimentSync(Client& client, store::Path folder, DeliveryOptions options);

  /// With nothing new to send, it makes no request and writes nothing. Failures are in the report.
  Task<Report> deliver();
  /// The next pass is the last, so it leaves the run to other uploaders even if that goes on.
  void stop_following() { is_last_pass_ = true; }

 private:
  [[nodiscard]] bool follows(const store::Experiment& experiment) const;
  /// Whether there is a reason to talk to Comet, given the stock in `report`.
  [[nodiscard]] bool has_business(const store::Experiment& experiment, const Report& report) const;
  [[nodiscard]] bool is_heartbeat_due(const store::Experiment& experiment) const;
  Task<> try_to_deliver(store::Experiment& experiment, Report& report);
  /// Returns false if there turns out to be nothing that this uploader may send.
  Task<bool> connect(const SyncContext& pass);
  /// Opens each pass after the first. Another uploader may have taken the lease since the last.
  Task<> check_lease(const SyncContext& pass);
  /// Returns false if another uploader has meanwhile sent all that there was.
  Task<bool> claim(store::Experiment& experiment, Report& report);
  Task<> beat(const SyncContext& pass);
  /// Shows Comet and other uploaders that this one is alive, until `is_done`.
  Task<> keep_beating(const SyncContext& pass, const bool& is_done, Wakeup& wakeup);
  Task<> send_everything(const SyncContext& pass);
  Task<> catch_up_with_others(const SyncContext& pass);
  Task<> send_data(const SyncContext& pass);
  Task<> send_backlog(const SyncContext& pass);
  /// Returns false if this pass should leave the rest to the next.
  Task<bool> wait_for(const SyncContext& pass, RateLimiter& pace);

  Client* client_;
  store::Path folder_;
  DeliveryOptions options_;
  CometRequests protocol_;
  /// Whether the run was followed as it went.
  bool was_live_;
  std::unique_ptr<Ledger> ledger_;
  std::optional<store::OutboundFilter> filter_;
  Lease lease_;
  /// Whether the handshake was made under the present claim, and the lease was not lost since.
  bool is_connected_ = false;
  bool is_last_pass_ = false;
  /// Whether another ledger may have sent some of what is due.
  bool may_be_behind_others_ = false;
  /// Whether the options refused the experiment's place on Comet in this pass.
  bool is_misplaced_ = false;
  std::optional<Duration> last_heartbeat_;
  /// Whether Comet was told that what comes was recorded earlier, which exempts it from the rates.
  bool is_offline_ = false;
  RateLimiter point_pace_;
  RateLimiter output_pace_;
  RateLimiter no_pace_{0};
  bool has_told_of_pace_ = false;
  std::map<std::string, std::string> refusals_;
  Duration next_retry_{0};
};

}  // namespace waypost::uploader
