#include "uploader/sync/state_sender.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "uploader/plan/run_state.hpp"

namespace waypost::uploader {
namespace {

void record_state(const SyncContext& sync, const RequestResult& result, bool is_news) {
  if (!result.is_accepted()) {
    sync.report.add_failure(sync.describe_refusal("the state", result));
  } else if (is_news) {
    sync.ledger.record({{ledger_key::state, state_fingerprint(sync.experiment)}});
    sync.report_acknowledged({.details = 1});
  }
}

/// Whether the server must be told of a doubt, or may have been. A copy that was pulled has no
/// note of that in its ledger, but it has the state in an attempt.
bool was_ever_unknown(const SyncContext& sync) {
  return sync.experiment.state() == State::unknown ||
         sync.state().value(ledger_key::crash) == "unknown" ||
         std::ranges::count(sync.experiment.attempts(), State::unknown, &store::Attempt::state) > 0;
}

}  // namespace

Task<> send_heartbeat(const SyncContext& sync, bool is_offline) {
  const bool is_running = sync.experiment.state() == State::running;
  const bool is_news = is_running && is_state_due(sync.experiment, sync.state());
  // A heartbeat reopens a run that has ended, so the end must be sent again, even after a crash.
  if (!is_running) sync.record_durably({{ledger_key::state, ""}});
  const RequestResult result = co_await sync.destination.send_heartbeat(is_offline);
  record_state(sync, result, is_news);
}

Task<> send_end_if_due(const SyncContext& sync, bool is_offline) {
  if (!has_ended(sync.experiment) || !is_state_due(sync.experiment, sync.state())) co_return;
  const store::ExperimentStatus& status = sync.experiment.history().status;
  RunEnd end{.state = status.state, .end_ms = sync.experiment.last_seen_ms()};
  const bool names_state = was_ever_unknown(sync);
  // A run that crashed, was resumed and finished must lose its error, whoever sent that.
  if (status.state != State::finished || names_state || sync.state().has(ledger_key::crash) ||
      sync.state().peer_watermark() > 0) {
    sync.record_durably({{ledger_key::crash, names_state ? "unknown" : "reported"}});
    end.error = error_of(status);
  }
  if (names_state) {
    const RequestResult named = co_await sync.send_other(state_name, store::name_of(end.state));
    if (!named.is_accepted()) co_return record_state(sync, named, true);
  }
  if (sync.state().registration() == registered_by_us)
    end.start_ms = sync.experiment.creation().created_ms;
  const RequestResult result = co_await sync.destination.send_end(end, is_offline);
  record_state(sync, result, true);
}

}  // namespace waypost::uploader
