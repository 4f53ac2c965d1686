#include "store/launches.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "store/clock.hpp"
#include "store/limits.hpp"
#include "store/text.hpp"

namespace waypost::store {
namespace {

auto start_order(const Attempt* attempt) {
  return std::tie(attempt->number, attempt->start_ms, attempt->id);
}

/// The first attempt of each launch of this role, by number. It speaks for its launch: what a late
/// rank saw could make a circle.
std::vector<const Attempt*> founders(const std::vector<Attempt>& attempts, Role role) {
  std::vector<const Attempt*> sorted;
  for (const Attempt& attempt : attempts) {
    if (attempt.role == role) sorted.push_back(&attempt);
  }
  std::ranges::sort(sorted, {}, start_order);
  std::set<std::string_view> seen;
  std::erase_if(sorted, [&](const Attempt* one) { return !seen.insert(one->start.launch).second; });
  return sorted;
}

bool saw(const Attempt& later, const Attempt& earlier) {
  if (later.number <= earlier.number) return false;
  return !later.has_start || !earlier.has_start ||
         std::ranges::count(later.start.after, earlier.start.launch) > 0;
}

/// An attempt from elsewhere does not say what it saw, so only its times can tell.
bool is_fork(const Attempt& earlier, const Attempt& later) {
  const bool are_both_ours = earlier.start.source.empty() && later.start.source.empty();
  return !saw(later, earlier) && (are_both_ours || later.start_ms < earlier.last_seen_ms);
}

std::vector<const Attempt*> in_causal_order(const std::vector<const Attempt*>& launches) {
  std::vector<std::size_t> waiting_for(launches.size());
  std::vector<std::vector<std::size_t>> followers(launches.size());
  std::set<std::tuple<std::int64_t, std::string_view, std::size_t>> ready;
  const auto make_ready = [&](std::size_t index) {
    ready.emplace(launches[index]->start_ms, launches[index]->start.launch, index);
  };
  for (std::size_t later = 0; later < launches.size(); ++later) {
    for (std::size_t earlier = 0; earlier < later; ++earlier) {
      if (!saw(*launches[later], *launches[earlier])) continue;
      ++waiting_for[later];
      followers[earlier].push_back(later);
    }
    if (waiting_for[later] == 0) make_ready(later);
  }
  std::vector<const Attempt*> ordered;
  while (!ready.empty()) {
    const std::size_t next = std::get<2>(ready.extract(ready.begin()).value());
    ordered.push_back(launches[next]);
    for (const std::size_t follower : followers[next]) {
      if (--waiting_for[follower] == 0) make_ready(follower);
    }
  }
  return ordered;
}

int severity(State state) {
  switch (state) {
    case State::running:
      return 4;
    case State::failed:
      return 3;
    case State::preempted:
      return 2;
    case State::dead:
      return 1;
    case State::finished:
      break;
  }
  return 0;
}

/// A program's wrapper sees what the program may not live to record: how it ended.
void hear_wrappers(Verdict& verdict, const Attempt& last, const std::vector<Attempt>& attempts) {
  for (const Attempt& other : attempts) {
    if (!other.start.is_wrapper || other.start.wrapper != last.start.wrapper || !other.has_end)
      continue;
    const bool is_unexplained = severity(verdict.state) <= severity(State::dead);
    // Programs answer a scheduler's signal with any status, and with exceptions.
    const bool is_excused = verdict.state == State::failed && other.state == State::preempted;
    if (other.state == State::finished || !(is_unexplained || is_excused)) continue;
    verdict.state = other.state;
    if (is_unexplained) verdict.error = other.error;
  }
}

}  // namespace

std::vector<std::string> order_launches(std::vector<Attempt>& attempts) {
  const std::vector<const Attempt*> training = in_causal_order(founders(attempts, Role::training));
  const std::vector<const Attempt*> evaluators = founders(attempts, Role::evaluator);
  std::vector<std::string> forks;
  for (std::size_t index = 1; index < training.size(); ++index) {
    if (!is_fork(*training[index - 1], *training[index])) continue;
    forks.push_back(concat("attempts ", training[index - 1]->id, " and ", training[index]->id,
                           " never saw each other (a fork); the second counts as the later"));
  }
  std::map<std::string, std::size_t> order;
  auto evaluator = evaluators.begin();
  const auto place = [&](const Attempt* founder) {
    order.emplace(founder->start.launch, order.size());
  };
  for (const Attempt* founder : training) {
    while (evaluator != evaluators.end() && (*evaluator)->number < founder->number)
      place(*evaluator++);
    place(founder);
  }
  std::for_each(evaluator, evaluators.end(), place);
  for (Attempt& attempt : attempts) attempt.launch_order = order.at(attempt.start.launch);
  std::ranges::sort(attempts, {}, [](const Attempt& attempt) {
    return std::tie(attempt.launch_order, attempt.rank, attempt.number, attempt.id);
  });
  return forks;
}

std::vector<std::string> newest_launches(const std::vector<Attempt>& attempts) {
  std::set<std::string> newest;
  for (const Attempt* founder : founders(attempts, Role::training)) {
    for (const std::string& seen : founder->start.after) newest.erase(seen);
    newest.insert(founder->start.launch);
  }
  return {newest.begin(), newest.end()};
}

void judge_attempts(std::vector<Attempt>& attempts) {
  // For each job, the number of the first attempt of each of its restarts.
  std::map<std::string_view, std::map<int, std::uint64_t>> restarts;
  for (const Attempt& attempt : attempts) {
    if (attempt.start.slurm_job.empty()) continue;
    const auto first = restarts[attempt.start.slurm_job]
                           .emplace(attempt.start.slurm_restart, attempt.number)
                           .first;
    first->second = std::min(first->second, attempt.number);
  }
  for (Attempt& attempt : attempts) {
    attempt.is_over = attempt.is_over || attempt.has_end;
    if (attempt.has_end) continue;
    const AttemptStart& start = attempt.start;
    const Liveness liveness = liveness_of(start.process);
    // A process that was not told its restart count may have started after the restart.
    const bool was_requeued =
        std::ranges::any_of(restarts[start.slurm_job], [&](const auto& restart) {
          return restart.first > start.slurm_restart && restart.second > attempt.number;
        });
    attempt.is_over = attempt.is_over || liveness == Liveness::gone ||
                      (was_requeued && liveness != Liveness::alive);
    const bool is_silent = age_of(attempt.last_seen_ms) > silence_until_dead;
    attempt.state = attempt.is_over || is_silent ? State::dead : State::running;
  }
}

Verdict judge_experiment(const std::vector<Attempt>& attempts) {
  const bool was_trained = std::ranges::count(attempts, Role::training, &Attempt::role) > 0;
  std::vector<const Attempt*> voters;
  for (const Attempt& attempt : attempts) {
    if (!attempt.start.is_fork && (attempt.role == Role::training) == was_trained) {
      voters.push_back(&attempt);
    }
  }
  if (voters.empty()) return {};
  const Attempt& last = *voters.back();
  Verdict verdict{.state = State::finished, .is_certain = true};
  for (const Attempt* attempt : voters) {
    // An earlier launch counts only if it shows life beside the last one, or outlived it by the
    // same clock, as a run outlives a child that it spawned.
    const bool outlived = attempt->has_end && attempt->start.host == last.start.host &&
                          attempt->last_seen_ms > last.last_seen_ms;
    const bool runs_beside = attempt->state == State::running &&
                             (attempt->last_seen_ms > last.start_ms ||
                              liveness_of(attempt->start.process) == Liveness::alive);
    if (attempt->launch_order != last.launch_order && !runs_beside && !outlived) continue;
    verdict.is_certain = verdict.is_certain && attempt->is_over;
    if (severity(attempt->state) > severity(verdict.state)) {
      verdict.state = attempt->state;
      verdict.error = attempt->error;
    }
  }
  hear_wrappers(verdict, last, attempts);
  return verdict;
}

}  // namespace waypost::store
