#include "uploader/plan/run_state.hpp"

#include "store/base/text.hpp"
#include "uploader/ledger/precedence.hpp"

namespace waypost::uploader {

bool has_ended(const store::Experiment& experiment) {
  return experiment.state() != State::running && experiment.history().status.is_certain;
}

std::string error_of(const store::ExperimentStatus& status) {
  if (status.state == State::dead) return "the process was killed";
  if (status.state == State::finished || !status.error.empty()) return status.error;
  return std::string(store::name_of(status.state));
}

std::string state_fingerprint(const store::Experiment& experiment) {
  if (experiment.state() == State::running) return "running";
  return concat(store::name_of(experiment.state()), " ", experiment.last_seen_ms());
}

bool is_state_due(const store::Experiment& experiment, const LedgerState& ledger) {
  return may_set_state(experiment, ledger) &&
         (has_ended(experiment) || experiment.state() == State::running) &&
         ledger.value(ledger_key::state) != state_fingerprint(experiment);
}

}  // namespace waypost::uploader
