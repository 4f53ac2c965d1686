#include "store/read/experiment_status.hpp"

#include <algorithm>
#include <array>

#include "store/base/text.hpp"
#include "store/read/child_training.hpp"
#include "store/read/history.hpp"
#include "store/read/scoring.hpp"

namespace waypost::store {
namespace {

/// Among the attempts that count, the state with the highest severity wins.
int severity(State state) {
  constexpr std::array order{State::finished,  State::unknown, State::dead,
                             State::preempted, State::failed,  State::running};
  return static_cast<int>(std::ranges::find(order, state) - order.begin());
}

bool mentions(const std::string& error, std::initializer_list<std::string_view> phrases) {
  const std::string text = lower_case(error);
  return std::ranges::any_of(
      phrases, [&](std::string_view phrase) { return text.find(phrase) != std::string::npos; });
}

/// Whether an error is that of a rank which has lost its connection to another.
bool is_lost_peer(const std::string& error) {
  return mentions(error, {"closed by peer", "reset by peer", "broken pipe", "remote process",
                          "collective operation timeout"});
}

/// Whether an error only says that another process has failed or was stopped.
bool is_consequence(const std::string& error) {
  return error.empty() || is_lost_peer(error) ||
         mentions(error, {"processexitedexception", "childfailederror", "exited with status",
                          "ended by signal"});
}

/// The clocks of two nodes may differ by more than the time between a crash and its consequences,
/// so the text of the error counts before the time.
bool failed_earlier(const Attempt& one, const Attempt& other) {
  const auto order_of = [](const Attempt& attempt) {
    return std::pair(is_consequence(attempt.error), attempt.on_store_clock(attempt.last_seen_ms));
  };
  return order_of(one) < order_of(other);
}

/// Returns the attempts that may decide the state, in launch order.
std::vector<const Attempt*> candidates_of(const History& history) {
  const bool was_trained = std::ranges::count(history.attempts, Role::training, &Attempt::role) > 0;
  std::vector<const Attempt*> candidates;
  for (const Attempt& attempt : history.attempts) {
    if (!attempt.start.logs_for_parent && (attempt.role == Role::training) == was_trained)
      candidates.push_back(&attempt);
  }
  std::map<std::size_t, Command> commands = compare_commands(history);
  // A script that scores a run does not change its state. If the training's own program crashes,
  // though, it may be a resume that has not come far, and then it counts.
  while (was_trained && !candidates.empty() &&
         candidates.front()->launch_order != candidates.back()->launch_order) {
    const std::size_t launch = candidates.back()->launch_order;
    const auto is_of_launch = [&](const Attempt* one) { return one->launch_order == launch; };
    const bool is_other_program = commands[launch] == Command::other_program;
    const bool is_over = std::ranges::all_of(candidates, [&](const Attempt* one) {
      return !is_of_launch(one) || one->state == State::finished ||
             (is_other_program && one->has_crashed());
    });
    const bool is_requeue =
        candidates.back()->start.slurm_restart > 0 &&
        std::ranges::any_of(candidates, [&](const Attempt* one) {
          return !is_of_launch(one) && one->start.slurm_job == candidates.back()->start.slurm_job;
        });
    if (!candidates.back()->is_superseded &&
        (!is_over || (is_requeue && !is_other_program) || !candidates.back()->only_scores)) {
      break;
    }
    std::erase_if(candidates, is_of_launch);
  }
  return candidates;
}

/// An earlier launch counts only if it shows life beside the last one, or has outlived it, as a run
/// outlives a child that it spawned.
bool counts_beside(const Attempt& earlier, const Attempt& last) {
  if (earlier.is_obsolete) return false;
  if (!earlier.has_end) {
    return earlier.state == State::running &&
           (earlier.on_store_clock(earlier.last_seen_ms) > last.on_store_clock(last.start_ms) ||
            liveness_of(earlier.start.process) == Liveness::alive);
  }
  return earlier.has_outlived(last);
}

/// A program's wrapper sees what the program may not live to record: how it ended.
void apply_wrapper_ends(ExperimentStatus& status, const Attempt& last,
                        const std::vector<Attempt>& attempts) {
  for (const Attempt& other : attempts) {
    if (!other.start.is_wrapper || other.start.wrapper != last.start.wrapper || !other.has_end)
      continue;
    const bool is_unexplained = severity(status.state) <= severity(State::dead);
    // Programs answer a scheduler's signal with any status, and with exceptions.
    const bool is_excused = status.state == State::failed && other.state == State::preempted;
    // A wrapper that has seen a warning and then status 0 cannot know if the program stopped early.
    if (last.is_complete && other.state == State::preempted && other.error.empty()) continue;
    if (other.state == State::finished || !(is_unexplained || is_excused)) continue;
    status.state = other.state;
    if (is_unexplained) status.error = other.error;
  }
}

}  // namespace

ExperimentStatus derive_experiment_status(const History& history) {
  const std::vector<const Attempt*> candidates = candidates_of(history);
  if (candidates.empty()) return {};
  const Attempt& last = *candidates.back();
  const Attempt* worst = nullptr;
  bool is_certain = true;
  for (const Attempt* attempt : candidates) {
    if (attempt->launch_order != last.launch_order && !counts_beside(*attempt, last)) continue;
    is_certain = is_certain && attempt->is_terminated;
    if (worst == nullptr || severity(attempt->state) > severity(worst->state) ||
        (attempt->state == worst->state && failed_earlier(*attempt, *worst))) {
      worst = attempt;
    }
  }
  ExperimentStatus status{.state = worst->state,
                          .is_certain = is_certain,
                          .error = worst->state == State::finished ? "" : worst->error};
  if (severity(status.state) <= severity(State::unknown) && !last.is_complete) {
    const ExperimentStatus children = status_of_children(history, last.launch_order);
    if (severity(children.state) > severity(status.state))
      status = {children.state, is_certain && children.is_certain, children.error};
  }
  // A rank that was killed, for example for lack of memory, leaves no error but that of its peers.
  const auto killed = std::ranges::find_if(candidates, [&](const Attempt* one) {
    return one->launch_order == last.launch_order && one->state == State::dead;
  });
  if (killed != candidates.end() && is_lost_peer(status.error))
    status.error += concat("\nrank ", (*killed)->rank, " was killed, and so recorded no error");
  apply_wrapper_ends(status, last, history.attempts);
  return status;
}

}  // namespace waypost::store
