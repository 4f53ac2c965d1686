#include "store/read/launches.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "store/base/clock.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/store_clock.hpp"

namespace waypost::store {
namespace {

auto start_order(const Attempt* attempt) {
  return std::tie(attempt->number, attempt->start_ms, attempt->id);
}

/// Returns the first attempt of each launch of this role, by number. Only that attempt's `after`
/// counts, because what a late rank saw could make a cycle.
std::vector<const Attempt*> first_attempts(const std::vector<Attempt>& attempts, Role role) {
  std::vector<const Attempt*> sorted;
  for (const Attempt& attempt : attempts) {
    if (attempt.role == role) sorted.push_back(&attempt);
  }
  std::ranges::sort(sorted, {}, start_order);
  std::set<std::string_view> seen;
  std::erase_if(sorted, [&](const Attempt* one) { return !seen.insert(one->start.launch).second; });
  return sorted;
}

/// Without a start event, the attempts' numbers alone decide. So they do for an attempt that saw
/// its own launch, which stands for that launch only in a sample of the ranks.
bool saw(const Attempt& later, const Attempt& earlier) {
  if (later.number <= earlier.number) return false;
  return !later.has_start || !earlier.has_start ||
         std::ranges::any_of(later.start.after, [&](const std::string& seen) {
           return seen == earlier.start.launch || seen == later.start.launch;
         });
}

/// Whether `later` did not continue from `earlier`. An attempt from elsewhere does not record what
/// it saw, so it counts as continuing unless their times overlap.
bool have_diverged(const Attempt& earlier, const Attempt& later) {
  const bool are_both_ours = earlier.start.source.empty() && later.start.source.empty();
  return !saw(later, earlier) && (are_both_ours || later.start_ms < earlier.last_seen_ms);
}

/// Sorts launches topologically by `saw`. Ties go to the earlier start, and then to the lower id.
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

/// Returns how long ago the attempt's last record was written.
std::chrono::milliseconds silence_of(const Attempt& attempt, const Path& store) {
  const std::int64_t by_store = attempt.on_store_clock(attempt.last_seen_ms);
  if (const auto own_offset = reader_clock_offset_ms(store)) return age_of(by_store - *own_offset);
  // Either its host's clock or the filesystem's may be the wrong one. The later time gets the
  // benefit of the doubt, unless it is in the future.
  const std::int64_t later = std::max(by_store, attempt.last_seen_ms);
  return age_of(age_of(later) < -clock_tolerance ? std::min(by_store, attempt.last_seen_ms)
                                                 : later);
}

}  // namespace

std::vector<std::string> order_launches(std::vector<Attempt>& attempts) {
  const std::vector<const Attempt*> training =
      in_causal_order(first_attempts(attempts, Role::training));
  const std::vector<const Attempt*> evaluators = first_attempts(attempts, Role::evaluator);
  std::vector<std::string> diverged_launches;
  for (std::size_t index = 1; index < training.size(); ++index) {
    if (!have_diverged(*training[index - 1], *training[index])) continue;
    diverged_launches.push_back(
        concat("attempts ", training[index - 1]->id, " and ", training[index]->id,
               " are a fork: they never saw each other's records, as when two copies of a store "
               "are trained separately; the second counts as the later one"));
  }
  // Evaluators' launches go in between the training launches, by their numbers.
  std::map<std::string, std::size_t> order;
  auto evaluator = evaluators.begin();
  const auto place = [&](const Attempt* first_attempt) {
    order.emplace(first_attempt->start.launch, order.size());
  };
  for (const Attempt* first_attempt : training) {
    while (evaluator != evaluators.end() && (*evaluator)->number < first_attempt->number)
      place(*evaluator++);
    place(first_attempt);
  }
  std::for_each(evaluator, evaluators.end(), place);
  for (Attempt& attempt : attempts) attempt.launch_order = order.at(attempt.start.launch);
  std::ranges::sort(attempts, {}, [](const Attempt& attempt) {
    return std::tie(attempt.launch_order, attempt.rank, attempt.number, attempt.id);
  });
  return diverged_launches;
}

std::vector<std::string> newest_launches(const std::vector<Attempt>& attempts) {
  std::set<std::string> newest;
  for (const Attempt* first_attempt : first_attempts(attempts, Role::training)) {
    for (const std::string& seen : first_attempt->start.after) newest.erase(seen);
    if (std::ranges::count(first_attempt->start.after, first_attempt->start.launch) > 0)
      newest.clear();
    newest.insert(first_attempt->start.launch);
  }
  return {newest.begin(), newest.end()};
}

void derive_attempt_states(std::vector<Attempt>& attempts, const Path& store) {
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
    const AttemptStart& start = attempt.start;
    // A process that was not told its restart count may have started after the restart.
    const bool was_requeued =
        std::ranges::any_of(restarts[start.slurm_job], [&](const auto& restart) {
          return restart.first > start.slurm_restart && restart.second > attempt.number;
        });
    attempt.is_obsolete = was_requeued;
    attempt.is_terminated = attempt.is_terminated || attempt.has_end;
    if (attempt.has_end) continue;
    const Liveness liveness = liveness_of(start.process);
    attempt.is_terminated = attempt.is_terminated || liveness == Liveness::gone ||
                            (was_requeued && liveness != Liveness::alive);
    const bool is_dead = attempt.is_terminated || silence_of(attempt, store) > silence_until_dead;
    attempt.state = is_dead ? State::dead : State::running;
  }
}

}  // namespace waypost::store
