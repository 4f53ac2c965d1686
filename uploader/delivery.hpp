#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "uploader/errands.hpp"
#include "uploader/pass.hpp"

namespace waypost::uploader {

struct DeliveryOptions {
  CheckpointChoice checkpoints = CheckpointChoice::last;
  /// How long a batch with no answer is looked for on Comet before it is sent again.
  Duration settle_timeout = std::chrono::seconds(10);
  /// How long to wait for another uploader that has the experiment.
  Duration claim_timeout = std::chrono::seconds(15);
  /// The run is being followed as it goes: it gets heartbeats, and never counts as offline.
  bool is_live = false;
  OnProgress on_progress{};
};

/// Brings one experiment on Comet up to date with the store, as often as it is asked to. It keeps
/// its claim on the experiment from one pass to the next, unless a pass breaks off.
class Delivery {
 public:
  Delivery(Client& client, store::Path folder, DeliveryOptions options);

  /// With nothing new to send, it makes no request and writes nothing. Failures are in the report.
  Task<Report> deliver();

 private:
  /// Fills in all of the report that follows from the store and the ledger.
  void take_stock(store::Experiment& experiment, Report& report) const;
  [[nodiscard]] bool is_heartbeat_due(const store::Experiment& experiment) const;
  Task<> try_to_deliver(store::Experiment& experiment, Report& report);
  /// Returns false if another uploader has meanwhile sent all that there was.
  Task<bool> claim(store::Experiment& experiment, Report& report);
  Task<> send_everything(Pass& pass, bool offline);
  Task<> send_backlog(const Pass& pass) const;

  Client* client_;
  store::Path folder_;
  DeliveryOptions options_;
  Protocol protocol_;
  std::unique_ptr<Ledger> ledger_;
  std::optional<Duration> last_heartbeat_;
};

}  // namespace waypost::uploader
