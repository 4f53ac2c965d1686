#include "store/read/child_training.hpp"

#include <algorithm>

namespace waypost::store {
namespace {

struct Child {
  const Attempt* attempt = nullptr;
  /// When its last task began.
  std::int64_t began_ms = 0;
  bool is_in_task = false;
  /// Its parent kills it at exit, wherever its task stands.
  bool is_daemon = false;

  [[nodiscard]] bool is_unfinished() const {
    return attempt->state == State::failed || (is_in_task && !attempt->has_end);
  }
};

/// The children by their index among the attempts.
using Children = std::map<std::size_t, Child>;

Children children_of(const History& history, std::size_t launch) {
  Children children;
  for (std::size_t index = 0; index < history.attempts.size(); ++index) {
    const Attempt& one = history.attempts[index];
    if (one.launch_order == launch && one.start.logs_for_parent)
      children[index] = {&one, one.start_ms};
  }
  for (const HistoryEvent& event : history.events) {
    const auto child = children.find(event.attempt);
    if (child == children.end() || !is_task_mark(history, event)) continue;
    const Json& mark = event.body().at("value");
    child->second.is_in_task = mark.value("running", Json()) == true;
    child->second.is_daemon = mark.value("daemon", Json()) == true;
    if (child->second.is_in_task) child->second.began_ms = event.time_ms;
  }
  return children;
}

/// What one launch has logged to one series.
struct SeriesShare {
  /// A single point with a step may be a summary.
  [[nodiscard]] bool is_curve() const { return has_steps && points > 1; }

  int rank = 0;
  std::uint64_t points = 0;
  std::uint64_t childrens_points = 0;
  bool has_steps = false;
  std::set<std::size_t> children{};
};

std::vector<SeriesShare> shares_of(const History& history, std::size_t launch) {
  std::vector<SeriesShare> shares;
  for (const auto& [key, chunks] : history.series) {
    if (key.name.starts_with("sys.")) continue;
    SeriesShare share{.rank = key.rank};
    for (const ChunkRef& chunk : chunks) {
      const Attempt& attempt = history.attempts[chunk.attempt];
      if (attempt.launch_order != launch) continue;
      share.points += chunk.frame->count;
      share.has_steps |= (chunk.frame->schema.flags & (has_step | has_epoch)) != 0;
      if (!attempt.start.logs_for_parent) continue;
      share.childrens_points += chunk.frame->count;
      share.children.insert(chunk.attempt);
    }
    if (share.points > 0) shares.push_back(std::move(share));
  }
  return shares;
}

/// Whether most of the rank's points are those that children logged to this child's series. Its
/// siblings' points count for it, since a child that is cut short has logged less than they have.
/// Where there are curves, only those count, because a monitor may log more often than training.
bool did_the_training(std::size_t index, const Child& child, std::vector<SeriesShare> shares) {
  std::erase_if(shares, [&](const SeriesShare& one) { return one.rank != child.attempt->rank; });
  const bool has_curves = std::ranges::any_of(shares, &SeriesShare::is_curve);
  const bool may_be_monitor = child.is_daemon && !child.attempt->has_end;
  std::uint64_t all = 0;
  std::uint64_t own = 0;
  for (const SeriesShare& share : shares) {
    const bool is_own = share.children.contains(index);
    if (may_be_monitor && !is_own && (share.points > 1 || !has_curves)) return false;
    if (has_curves && !share.is_curve()) continue;
    all += share.points;
    if (is_own) own += share.childrens_points;
  }
  return 2 * own > all;
}

bool is_carried_on(std::size_t index, const Children& children,
                   const std::vector<SeriesShare>& shares) {
  const auto is_later = [&](std::size_t other) {
    return !children.at(other).is_unfinished() &&
           children.at(other).began_ms >= children.at(index).attempt->last_seen_ms;
  };
  return std::ranges::any_of(shares, [&](const SeriesShare& share) {
    return share.children.contains(index) && std::ranges::any_of(share.children, is_later);
  });
}

}  // namespace

bool is_task_mark(const History& history, const HistoryEvent& event) {
  return event.kind == EventKind::detail && history.attempts[event.attempt].start.logs_for_parent &&
         event.body().value("topic", Json()) == "task" &&
         event.body().value("value", Json()).is_object();
}

const Attempt* unfinished_trainer_of(const History& history, std::size_t launch) {
  const Children children = children_of(history, launch);
  std::vector<SeriesShare> shares;
  const Attempt* found = nullptr;
  for (const auto& [index, child] : children) {
    if (!child.is_unfinished()) continue;
    if (shares.empty()) shares = shares_of(history, launch);
    if (is_carried_on(index, children, shares) || !did_the_training(index, child, shares)) continue;
    // A pool kills its other workers once one has crashed, and only that one has a traceback.
    if (found == nullptr || child.attempt->has_end) found = child.attempt;
  }
  return found;
}

}  // namespace waypost::store
