#include "uploader/sync/state_sender.hpp"

#include "store/base/text.hpp"
#include "uploader/ledger/precedence.hpp"

namespace waypost::uploader {
namespace {

/// A detail, since another ledger may change it on Comet.
constexpr const char* state_item = "detail state";
constexpr const char* crash_item = "crash";
constexpr const char* running = "running";

/// Changes when the experiment ends anew.
std::string end_fingerprint(const store::Experiment& experiment) {
  return store::concat(store::name_of(experiment.state()), " ", experiment.last_seen_ms());
}

Task<bool> send_state(const SyncContext& pass, const HttpRequest& request) {
  const RequestResult answer = co_await pass.client.call(request);
  if (!answer.is_accepted()) {
    pass.report.add_failure(store::concat("Comet did not take the state (", answer.reason, ")"));
  }
  co_return answer.is_accepted();
}

}  // namespace

std::string error_of(const store::ExperimentStatus& verdict) {
  if (verdict.state == State::dead) return "the process was killed";
  if (verdict.state == State::finished || !verdict.error.empty()) return verdict.error;
  return std::string(store::name_of(verdict.state));
}

bool has_ended(const store::Experiment& experiment) {
  return experiment.state() != State::running && experiment.history().status.is_certain;
}

bool is_state_due(const store::Experiment& experiment, const LedgerState& ledger) {
  if (!speaks_for_state(experiment, ledger)) return false;
  if (has_ended(experiment)) return ledger.item(state_item) != end_fingerprint(experiment);
  return experiment.state() == State::running && ledger.item(state_item) != running;
}

Task<> send_heartbeat(const SyncContext& pass, bool offline) {
  const bool is_running = pass.experiment.state() == State::running;
  const bool is_news = is_running && is_state_due(pass.experiment, pass.ledger.state());
  if (!is_running) {
    // Whatever happens next, the end must be sent again after this.
    pass.ledger.record({{state_item, ""}});
    pass.ledger.sync();
  }
  const HttpRequest request = pass.protocol.status(true, offline);
  const bool is_accepted = co_await send_state(pass, request);
  if (is_accepted && is_news) {
    pass.ledger.record({{state_item, running}});
    pass.note_acknowledged({.details = 1});
  }
}

Task<> send_end(const SyncContext& pass, bool offline) {
  const store::Experiment& experiment = pass.experiment;
  const store::ExperimentStatus& verdict = experiment.history().status;
  std::vector<HttpRequest> requests;
  // A run that crashed, was resumed and finished must lose its mark, whoever left that.
  if (verdict.state != State::finished || !pass.state().item(crash_item).empty() ||
      pass.state().number(item::foreign_reach) > 0) {
    pass.ledger.record({{crash_item, "reported"}});
    pass.ledger.sync();

    requests.push_back(pass.protocol.crash(error_of(verdict), is_crash(verdict.state)));
  }
  requests.push_back(pass.protocol.status(false, offline));
  std::optional<std::int64_t> start_ms;
  if (pass.ledger.state().item(item::registration) == registered_by_us) {
    start_ms = experiment.origin().created_ms;
  }
  requests.push_back(pass.protocol.recorded_times(start_ms, experiment.last_seen_ms()));
  for (const HttpRequest& request : requests) {
    const bool is_accepted = co_await send_state(pass, request);
    if (!is_accepted) co_return;
  }
  pass.ledger.record({{state_item, end_fingerprint(experiment)}});
  pass.note_acknowledged({.details = 1});
}

}  // namespace waypost::uploader
