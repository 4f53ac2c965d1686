#include "store/read/experiment_status.hpp"

#include <algorithm>
#include <array>

#include "store/base/text.hpp"
#include "store/read/history.hpp"

namespace waypost::store {
namespace {

/// Among the attempts that have a say, the state with the highest severity wins.
int severity(State state) {
  constexpr std::array order{State::finished, State::dead, State::preempted, State::failed,
                             State::running};
  return static_cast<int>(std::ranges::find(order, state) - order.begin());
}

/// Whether an error only says that another process has failed or was stopped.
bool is_consequence(const std::string& error) {
  constexpr std::array<std::string_view, 9> phrases{"closed by peer",
                                                    "reset by peer",
                                                    "broken pipe",
                                                    "remote process",
                                                    "collective operation timeout",
                                                    "processexitedexception",
                                                    "childfailederror",
                                                    "exited with status",
                                                    "ended by signal"};
  const std::string text = lower_case(error);
  return text.empty() || std::ranges::any_of(phrases, [&](std::string_view phrase) {
           return text.find(phrase) != std::string::npos;
         });
}

/// The clocks of two nodes may differ by more than the time between a crash and its consequences,
/// so the text of the error counts before the time.
bool failed_earlier(const Attempt& one, const Attempt& other) {
  const auto order_of = [](const Attempt& attempt) {
    return std::pair(is_consequence(attempt.error), attempt.on_store_clock(attempt.last_seen_ms));
  };
  return order_of(one) < order_of(other);
}

/// In launch order.
std::vector<const Attempt*> voters_of(const History& history) {
  const bool was_trained = std::ranges::count(history.attempts, Role::training, &Attempt::role) > 0;
  std::vector<const Attempt*> voters;
  for (const Attempt& attempt : history.attempts) {
    if (!attempt.start.logs_for_parent && (attempt.role == Role::training) == was_trained)
      voters.push_back(&attempt);
  }
  // A script that scores an unfinished run does not finish it. If it fails or still runs, it may be
  // a resume that has not come far, and then it keeps its say.
  while (was_trained && !voters.empty() &&
         voters.front()->launch_order != voters.back()->launch_order) {
    const std::size_t launch = voters.back()->launch_order;
    const auto is_of_launch = [&](const Attempt* one) { return one->launch_order == launch; };
    const bool has_finished = std::ranges::all_of(voters, [&](const Attempt* one) {
      return !is_of_launch(one) || one->state == State::finished;
    });
    const bool is_requeue =
        voters.back()->start.slurm_restart > 0 &&
        std::ranges::any_of(voters, [&](const Attempt* one) {
          return !is_of_launch(one) && one->start.slurm_job == voters.back()->start.slurm_job;
        });
    if (!voters.back()->is_superseded &&
        (!has_finished || is_requeue || !voters.back()->only_scores)) {
      break;
    }
    std::erase_if(voters, is_of_launch);
  }
  return voters;
}

/// An earlier launch counts only if it shows life beside the last one, or has outlived it, as a run
/// outlives a child that it spawned.
bool has_say_beside(const Attempt& earlier, const Attempt& last) {
  if (earlier.is_obsolete) return false;
  if (!earlier.has_end) {
    return earlier.state == State::running &&
           (earlier.on_store_clock(earlier.last_seen_ms) > last.on_store_clock(last.start_ms) ||
            liveness_of(earlier.start.process) == Liveness::alive);
  }
  return earlier.has_outlived(last);
}

/// A program's wrapper sees what the program may not live to record: how it ended.
void hear_wrappers(ExperimentStatus& status, const Attempt& last,
                   const std::vector<Attempt>& attempts) {
  for (const Attempt& other : attempts) {
    if (!other.start.is_wrapper || other.start.wrapper != last.start.wrapper || !other.has_end)
      continue;
    const bool is_unexplained = severity(status.state) <= severity(State::dead);
    // Programs answer a scheduler's signal with any status, and with exceptions.
    const bool is_excused = status.state == State::failed && other.state == State::preempted;
    if (other.state == State::finished || !(is_unexplained || is_excused)) continue;
    status.state = other.state;
    if (is_unexplained) status.error = other.error;
  }
}

}  // namespace

ExperimentStatus derive_experiment_status(const History& history) {
  const std::vector<const Attempt*> voters = voters_of(history);
  if (voters.empty()) return {};
  const Attempt& last = *voters.back();
  const Attempt* worst = nullptr;
  bool is_certain = true;
  for (const Attempt* attempt : voters) {
    if (attempt->launch_order != last.launch_order && !has_say_beside(*attempt, last)) continue;
    is_certain = is_certain && attempt->is_terminated;
    if (worst == nullptr || severity(attempt->state) > severity(worst->state) ||
        (attempt->state == worst->state && failed_earlier(*attempt, *worst))) {
      worst = attempt;
    }
  }
  ExperimentStatus status{.state = worst->state,
                          .is_certain = is_certain,
                          .error = worst->state == State::finished ? "" : worst->error};
  hear_wrappers(status, last, history.attempts);
  return status;
}

}  // namespace waypost::store
