// Brings one experiment on a server up to date with the store. This file orders the steps, and the
// other files of the folder carry them out. One pass does the following:
//
// 1. Plan (plan/upload_plan.hpp). If nothing is due, stop without a request.
// 2. Take the ledger's lease, create or join the run, and take the remote lease (registration.hpp).
// 3. Read back what a peer may have sent, and what is in doubt (reconcile.hpp).
// 4. Send metadata, points, output and files (*_sender.hpp), with heartbeats beside them.
// 5. Send the end of the run, if it has ended (state_sender.hpp).
//
// The process may be killed at any point, and the next pass carries on from the ledger.
#pragma once

#include <memory>
#include <optional>

#include "uploader/net/rate_limiter.hpp"
#include "uploader/sync/remote_lease.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// Keeps the ledger's lease from one pass to the next, unless a pass breaks off.
class ExperimentSync {
 public:
  /// `folder` is the experiment's. The client and the server must outlive this object.
  ExperimentSync(Client& client, const TrackingServer& server, Path folder,
                 DeliveryOptions options);

  /// Makes one pass, and only one may run at a time. The task never throws: failures and an abort
  /// are in the report.
  Task<Report> deliver();
  /// Makes the next pass the last. It releases the remote lease even if the run goes on.
  void stop_following() { is_last_pass_ = true; }
  /// The longest pause between passes that lets heartbeats be as frequent as the server wants.
  [[nodiscard]] Duration pause_max() const;

 private:
  Task<Report> make_pass();
  /// Opens `experiment_`, or reads what is new in it.
  void read_experiment();
  [[nodiscard]] bool follows(const store::Experiment& experiment) const;
  /// Whether there is a reason to talk to the server, given the plan in `report`.
  [[nodiscard]] bool has_work(const store::Experiment& experiment, const Report& report) const;
  [[nodiscard]] bool is_heartbeat_due(const store::Experiment& experiment) const;
  [[nodiscard]] Duration next_heartbeat() const;
  void update_report(store::Experiment& experiment, Report& report) const;
  Task<> try_to_deliver(store::Experiment& experiment, Report& report);
  /// Step 2. Returns false if there turns out to be nothing that this uploader may send.
  Task<bool> connect(const SyncContext& sync);
  /// Replaces step 2 in later passes. A peer may have taken the remote lease since the last one.
  Task<> check_remote_lease(const SyncContext& sync);
  /// Waits for the ledger's lease. Returns false if its holder has meanwhile sent everything.
  Task<bool> acquire_ledger(store::Experiment& experiment, Report& report);
  Task<> beat(const SyncContext& sync);
  /// Shows the server and other uploaders that this one is alive, until `is_done`.
  Task<> keep_beating(const SyncContext& sync, const bool& is_done, Wakeup& wakeup);
  Task<> send_everything(const SyncContext& sync);
  Task<> catch_up_with_peers(const SyncContext& sync);
  Task<> send_data(const SyncContext& sync);
  Task<> send_pending_points(const SyncContext& sync);
  /// Waits until what the senders have deferred may go on. Returns false if there is nothing, or if
  /// this pass should leave it to the next.
  Task<bool> wait_for_deferred(const SyncContext& sync);
  /// Keeps `ledger_key::was_slowed` up to date.
  void record_slowing(const SyncContext& sync);

  Client* client_;
  const TrackingServer* server_;
  Path folder_;
  DeliveryOptions options_;
  std::unique_ptr<Destination> destination_;
  /// Whether this uploader has seen the run while it was going.
  bool was_live_;
  std::optional<store::Experiment> experiment_;
  std::unique_ptr<Ledger> ledger_;
  std::optional<store::OutboundFilter> filter_;
  RemoteLease remote_lease_;
  /// Whether step 2 was done under the ledger's present lease, and the remote lease is not lost.
  bool is_connected_ = false;
  bool is_last_pass_ = false;
  /// Whether a peer may have sent some of what is due.
  bool may_be_behind_peers_ = false;
  /// Whether the options refused the run's place on the server in this pass.
  bool is_misplaced_ = false;
  std::optional<Duration> last_heartbeat_;
  /// Whether the server is told that the data was recorded earlier, which lifts the rate limit.
  bool is_offline_ = false;
  RateLimiter point_limiter_;
  RateLimiter output_limiter_;
  RateLimiter unlimited_{0};
  bool has_reported_limit_ = false;
  /// Whether the server had marked the run as throttled before step 2, and `Client::waits` as it
  /// was last looked at.
  bool was_throttled_ = false;
  std::uint64_t waits_seen_ = 0;
  /// See `SyncContext::refusals`. While the run is going, they are cleared at `next_retry_`.
  std::map<std::string, std::string> refusals_;
  Duration next_retry_{0};
};

}  // namespace waypost::uploader
