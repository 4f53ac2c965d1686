#include "store/read/child_training.hpp"

#include <algorithm>
#include <optional>

#include "store/base/text.hpp"

namespace waypost::store {
namespace {

struct Child {
  const Attempt* attempt = nullptr;
  /// When it last began a task or a piece of work.
  std::int64_t began_ms = 0;
  bool is_in_task = false;
  /// Its task waits for the next piece of work, on a queue or a pipe.
  bool is_idle = false;
  /// Its parent has ended it on purpose, or will at exit, wherever its task stands.
  bool is_stopped = false;

  [[nodiscard]] bool is_unfinished() const {
    return attempt->state == State::failed ||
           (is_in_task && !attempt->has_end && !(is_stopped && is_idle));
  }
};

/// The children by their index among the attempts.
using Children = std::map<std::size_t, Child>;

bool has_topic(const HistoryEvent& event, std::string_view topic) {
  return event.kind == EventKind::detail && event.body().value("topic", Json()) == topic &&
         event.body().value("value", Json()).is_object();
}

/// Calls `visit(parent, ends)` for each record of how a parent's children ended.
template <typename Visit>
void for_each_child_ends(const History& history, std::size_t launch, const Visit& visit) {
  for (const HistoryEvent& event : history.events) {
    const Attempt& parent = history.attempts[event.attempt];
    if (parent.launch_order == launch && has_topic(event, "child_ends"))
      visit(parent, event.body().at("value"));
  }
}

Children children_of(const History& history, std::size_t launch) {
  Children children;
  for (std::size_t index = 0; index < history.attempts.size(); ++index) {
    const Attempt& one = history.attempts[index];
    if (one.launch_order == launch && one.start.logs_for_parent)
      children[index] = {&one, one.start_ms};
  }
  if (children.empty()) return children;
  for (const HistoryEvent& event : history.events) {
    const auto child = children.find(event.attempt);
    if (child == children.end() || !has_topic(event, "task")) continue;
    const Json& mark = event.body().at("value");
    child->second.is_in_task = mark.value("running", Json()) == true;
    child->second.is_idle = mark.value("idle", Json()) == true;
    if (child->second.is_in_task) child->second.began_ms = event.time_ms;
  }
  std::set<std::pair<int, std::int64_t>> stopped;
  for_each_child_ends(history, launch, [&](const Attempt& parent, const Json& ends) {
    for (const Json& pid : ends.value("stopped", Json())) {
      if (pid.is_number_integer()) stopped.emplace(parent.rank, pid.get<std::int64_t>());
    }
  });
  for (auto& [index, child] : children) {
    child.is_stopped = !child.attempt->has_end &&
                       stopped.contains({child.attempt->rank, child.attempt->start.process.pid});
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
  /// Whether only children that were stopped have logged to it, and without steps.
  bool may_be_monitors = true;
  std::set<std::size_t> children{};
};

std::vector<SeriesShare> shares_of(const History& history, std::size_t launch,
                                   const Children& children) {
  std::vector<SeriesShare> shares;
  for (const auto& [key, chunks] : history.series) {
    if (key.name.starts_with("sys.")) continue;
    SeriesShare share{.rank = key.rank};
    for (const ChunkRef& chunk : chunks) {
      if (history.attempts[chunk.attempt].launch_order != launch) continue;
      const auto child = children.find(chunk.attempt);
      if (child != children.end()) {
        share.children.insert(chunk.attempt);
        share.childrens_points += chunk.frame->count;
      }
      share.points += chunk.frame->count;
      share.has_steps |= (chunk.frame->schema.flags & (has_step | has_epoch)) != 0;
      share.may_be_monitors &=
          child != children.end() && child->second.is_stopped && !share.has_steps;
    }
    if (share.points > 0) shares.push_back(std::move(share));
  }
  return shares;
}

/// Whether children logged most of the rank's points, and this child took part. Its siblings'
/// points count for it, since a child that is cut short has logged less than they have. Where there
/// are curves, only those count, because a monitor may log more often than training.
bool did_the_training(std::size_t index, const Child& child, std::vector<SeriesShare> shares) {
  std::erase_if(shares, [&](const SeriesShare& one) { return one.rank != child.attempt->rank; });
  if (std::ranges::any_of(shares, [](const SeriesShare& one) {
        return !one.may_be_monitors && (one.has_steps || one.points > 1);
      })) {
    std::erase_if(shares, [](const SeriesShare& one) { return one.may_be_monitors; });
  }
  const bool has_curves = std::ranges::any_of(shares, &SeriesShare::is_curve);
  bool took_part = false;
  std::uint64_t all = 0;
  std::uint64_t childrens = 0;
  for (const SeriesShare& share : shares) {
    took_part |= share.children.contains(index) && (share.has_steps || !has_curves);
    if (has_curves && !share.is_curve()) continue;
    all += share.points;
    childrens += share.childrens_points;
  }
  return took_part && 2 * childrens > all;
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

/// What was seen comes last, because that is the line of an error that tables show.
ExperimentStatus in_doubt(const std::string& seen, const std::string& traceback = "") {
  return {State::unknown, true,
          concat(trim(traceback), traceback.empty() ? "" : "\n", seen,
                 R"(; to leave no doubt, call run.end("finished") or run.end("failed"))")};
}

/// Returns what an unfinished child that did the training means for the launch.
ExperimentStatus status_of_trainer(const Child& child, bool has_successor) {
  const Attempt& attempt = *child.attempt;
  const std::string subject = concat("the child process ", attempt.start.process.pid);
  if (child.is_stopped) return in_doubt(subject + " was stopped while it seemed to be training");
  if (attempt.state == State::running) return {State::running, false};
  if (has_successor) {
    return in_doubt(concat(subject, attempt.has_end ? " failed" : " was killed",
                           " while it trained, and the task after it may be a retry or new work"),
                    attempt.error);
  }
  return {State::failed, attempt.is_terminated,
          attempt.has_end
              ? attempt.error
              : subject + " was killed while it did the training, and so recorded no error"};
}

/// Judges the children that ended before they logged, and that may have been about to train.
ExperimentStatus status_before_training(const History& history, std::size_t launch,
                                        const Children& children) {
  std::string loss;
  bool has_cut_work = false;
  for_each_child_ends(history, launch, [&](const Attempt& /*parent*/, const Json& ends) {
    if (const Json lost = ends.value("lost", Json()); lost.is_string())
      loss = lost.get<std::string>();
    has_cut_work |= ends.value("busy", Json()) == true;
  });
  if (loss.empty() && !has_cut_work) return {State::finished, true};
  const std::vector<SeriesShare> shares = shares_of(history, launch, children);
  const auto shows_work = [](const SeriesShare& one) {
    return one.points > 1 || one.childrens_points > 0;
  };
  if (!loss.empty() && std::ranges::none_of(shares, shows_work))
    return {State::failed, true, loss + " before anything was trained"};
  if (shares.empty()) return in_doubt("a child process was stopped before any metric was logged");
  return {State::finished, true};
}

}  // namespace

bool is_task_mark(const History& history, const HistoryEvent& event) {
  return has_topic(event, "child_ends") ||
         (history.attempts[event.attempt].start.logs_for_parent && has_topic(event, "task"));
}

ExperimentStatus status_of_children(const History& history, std::size_t launch) {
  const Children children = children_of(history, launch);
  std::vector<SeriesShare> shares;
  std::optional<ExperimentStatus> found;
  for (const auto& [index, child] : children) {
    if (!child.is_unfinished()) continue;
    if (shares.empty()) shares = shares_of(history, launch, children);
    if (!did_the_training(index, child, shares)) continue;
    ExperimentStatus status = status_of_trainer(child, is_carried_on(index, children, shares));
    // A pool kills its other workers once one has crashed, and only that one has a traceback.
    if (!found || found->state == State::unknown ||
        (status.state == State::failed && child.attempt->has_end)) {
      found = std::move(status);
    }
  }
  return found ? *found : status_before_training(history, launch, children);
}

}  // namespace waypost::store
