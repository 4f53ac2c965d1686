#include "uploader/ledger/precedence.hpp"

#include <algorithm>

namespace waypost::uploader {

std::int64_t last_trained_ms(const store::Experiment& experiment) {
  std::int64_t last = 0;
  for (const store::Attempt& attempt : experiment.attempts()) {
    if (attempt.role == Role::training) last = std::max(last, attempt.last_seen_ms);
  }
  return last;
}

bool is_outdated(const store::Experiment& experiment, const LedgerState& ledger) {
  const std::int64_t trained_ms = last_trained_ms(experiment);
  // A copy whose training process is alive is never outdated: its host may just have a slow clock.
  return trained_ms > 0 && trained_ms < ledger.last_trained_at() &&
         std::ranges::none_of(
             experiment.attempts(),
             [](const store::Attempt& attempt) {
               return attempt.role == Role::training && !attempt.is_terminated &&
                      liveness_of(attempt.start.process) == store::Liveness::alive;
             });
}

bool may_set_state(const store::Experiment& experiment, const LedgerState& ledger) {
  const std::vector<store::Attempt>& attempts = experiment.attempts();
  const auto last =
      std::ranges::find(attempts.rbegin(), attempts.rend(), Role::training, &store::Attempt::role);
  if (last == attempts.rend()) return ledger.last_trained_at() == 0;
  return last->start.source != store::pulled_source && !is_outdated(experiment, ledger);
}

}  // namespace waypost::uploader
