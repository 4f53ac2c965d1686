#include "store/read/scoring.hpp"

#include <algorithm>

namespace waypost::store {
namespace {

/// What some launches logged of one name and context.
struct Tally {
  void add(const Tally& other) {
    points += other.points;
    step_max = std::max(step_max, other.step_max);
  }

  /// One point at an earlier step, or with none, is a score, unless the series is no longer.
  [[nodiscard]] bool goes_on_from(const Tally& earlier) const {
    return points > 1 || points >= earlier.points ||
           (points == 1 && (!earlier.step_max || step_max >= earlier.step_max));
  }

  std::uint64_t points = 0;
  std::optional<std::int64_t> step_max;
};

using Tallies = std::map<std::pair<std::string_view, std::string_view>, Tally>;

std::uint64_t longest_of(const Tallies& series) {
  std::uint64_t longest = 0;
  for (const auto& [name, tally] : series) longest = std::max(longest, tally.points);
  return longest;
}

bool adds_only_scores(const Tallies& own, const Tallies& earlier) {
  const std::uint64_t longest = longest_of(earlier);
  // A launch that logs about as much under new names is another stage of the training.
  if (longest == 0 || longest_of(own) > std::max<std::uint64_t>(1, longest / 2)) return false;
  int majority = 0;
  for (const auto& [name, before] : earlier) {
    if (2 * before.points < longest) continue;
    majority += own.contains(name) && own.at(name).goes_on_from(before) ? 1 : -1;
  }
  return majority <= 0;
}

/// By launch order, for the training launches in the default view that logged a result.
std::map<std::size_t, Tallies> tally_launches(const History& history) {
  const auto counts = [](const Attempt& attempt) {
    return attempt.role == Role::training && !attempt.is_superseded;
  };
  std::map<std::size_t, Tallies> launches;
  for (const auto& [key, pieces] : history.series) {
    for (const ChunkRef& piece : pieces) {
      const Attempt& attempt = history.attempts[piece.attempt];
      if (!counts(attempt) || key.name.starts_with("sys.")) continue;
      const bool has_steps = (piece.frame->layout.flags & has_step) != 0;
      launches[attempt.launch_order][{key.name, key.context}].add(
          {piece.frame->count, has_steps ? std::optional(piece.frame->step_max) : std::nullopt});
    }
  }
  for (const HistoryEvent& event : history.events) {
    const Attempt& attempt = history.attempts[event.attempt];
    if (event.kind == EventKind::other && counts(attempt))
      launches.try_emplace(attempt.launch_order);
  }
  return launches;
}

}  // namespace

void mark_scoring_launches(History& history) {
  if (history.attempts.empty() || history.attempts.back().launch_order == 0) return;
  std::set<std::size_t> trained;
  for (const HistoryEvent& event : history.events) {
    if (event.kind == EventKind::checkpoint || event.kind == EventKind::rewind)
      trained.insert(history.attempts[event.attempt].launch_order);
  }
  // What a bundle left out, or a pull did not need to bring, may have been the training.
  for (const Attempt& attempt : history.attempts) {
    if (!attempt.omitted.empty() || !attempt.start.source.empty())
      trained.insert(attempt.launch_order);
  }
  std::set<std::size_t> scoring;
  Tallies earlier;
  for (const auto& [order, own] : tally_launches(history)) {
    if (!trained.contains(order) && adds_only_scores(own, earlier)) {
      scoring.insert(order);
    } else {
      for (const auto& [name, tally] : own) earlier[name].add(tally);
    }
  }
  for (Attempt& attempt : history.attempts)
    attempt.only_scores = scoring.contains(attempt.launch_order);
}

}  // namespace waypost::store
