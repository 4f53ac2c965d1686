#include "store/read/point_visibility.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace waypost::store {

namespace {

/// `run.watch` logs at the optimizer's steps, which need not be the program's. So a resume replaces
/// these points by where they stand in the records, as it does those without a step.
bool is_watched_norm(const ChunkRef& chunk) {
  const FrameSchema& schema = chunk.frame->schema;
  const std::string& name = schema.names[chunk.name_index];
  return (schema.flags & steps_restart) != 0 &&
         (name.starts_with("weight_norm/") || name.starts_with("gradient_norm/"));
}

}  // namespace

PointVisibility::PointVisibility(const History& history, std::span<const ChunkRef> chunks,
                                 const Decode& decode)
    : history_(&history) {
  // For each role, the last step of the launches before the current one, and the last step
  // including it.
  std::array<std::optional<std::int64_t>, 2> last_step_before;
  std::array<std::optional<std::int64_t>, 2> last_step;
  std::size_t launch = 0;
  Axes axes;
  for (const ChunkRef& chunk : chunks) {
    const Attempt& attempt = history.attempts[chunk.attempt];
    has_superseded_ = has_superseded_ || attempt.is_superseded;
    if (!has_ordered_steps(*chunk.frame)) continue;
    if (attempt.is_superseded) {
      include(chunk.frame->step_min, chunk.frame->step_max);
      continue;
    }
    if (std::exchange(launch, attempt.launch_order) != attempt.launch_order)
      last_step_before = last_step;
    const auto role = static_cast<std::size_t>(attempt.role);
    last_step[role] = std::max(last_step[role], last_step_left(chunk));
    if (last_step_before[role] >= chunk.frame->step_min && decode(chunk, axes)) {
      add_successors(chunk, axes, *last_step_before[role]);
    }
  }
  std::ranges::sort(successors_);
  add_replays(chunks, decode);
}

void PointVisibility::add_replays(std::span<const ChunkRef> chunks, const Decode& decode) {
  std::set<std::size_t> resumers;
  Axes axes;
  for (const ChunkRef& chunk : chunks) {
    const FrameSchema& schema = chunk.frame->schema;
    // A resumed launch measures the machine anew, which does not repeat the earlier measurements.
    if (schema.names[chunk.name_index].starts_with("sys.")) continue;
    const std::size_t launch = history_->attempts[chunk.attempt].launch_order;
    if (is_watched_norm(chunk)) {
      first_watched_steps_.try_emplace(launch, chunk.frame->step_min);
    } else if ((schema.flags & has_step) != 0) {
      continue;
    }
    for (const Replay& replay : history_->replays[chunk.attempt]) resumers.insert(replay.launch);
    if (!resumers.contains(launch) || replayed_.contains(launch)) continue;
    const bool has_epochs =
        (schema.flags & has_epoch) != 0 && decode(chunk, axes) && !axes.epochs.empty();
    replayed_[launch] = has_epochs ? std::optional(axes.epochs.front()) : std::nullopt;
  }
}

bool PointVisibility::is_replayed(const ChunkRef& chunk, const Axes& axes, std::size_t row) const {
  const auto record = static_cast<std::uint64_t>(axes.records[row]);
  return std::ranges::any_of(history_->replays[chunk.attempt], [&](const Replay& replay) {
    const auto again = replayed_.find(replay.launch);
    if (again == replayed_.end() || record > replay.last_record ||
        record <= replay.after_record.value_or(0)) {
      return false;
    }
    // An epoch's result may be logged just after its checkpoint, and is then not logged again.
    const bool has_epochs = again->second && (chunk.frame->schema.flags & has_epoch) != 0;
    return has_epochs ? axes.epochs[row] >= *again->second : replay.after_record.has_value();
  });
}

bool PointVisibility::is_rewound_norm(const ChunkRef& chunk, const Axes& axes,
                                      std::size_t row) const {
  const std::size_t launch = history_->attempts[chunk.attempt].launch_order;
  return std::ranges::any_of(
      history_->rewound_ranges[chunk.attempt], [&](const RewoundRange& rule) {
        const auto goes_on_from_it = [&](const auto& first) {
          return first.first > launch && first.second - 1 == rule.after_step.value_or(0);
        };
        return rule.covers(static_cast<std::uint64_t>(axes.records[row]), axes.steps[row]) &&
               std::ranges::any_of(first_watched_steps_, goes_on_from_it);
      });
}

void PointVisibility::include(std::int64_t first_step, std::int64_t last_step) {
  step_min_ = std::min(step_min_, first_step);
  step_max_ = std::max(step_max_, last_step);
}

std::optional<std::int64_t> PointVisibility::last_step_left(const ChunkRef& chunk) {
  const Frame& frame = *chunk.frame;
  std::optional<std::int64_t> last = frame.step_max;
  for (const RewoundRange& rule : history_->rewound_ranges[chunk.attempt]) {
    if (!rule.covers(frame.record_range.first, frame.step_max)) continue;
    include(rule.after_step ? *rule.after_step + 1 : frame.step_min, frame.step_max);
    if (frame.record_range.last <= rule.last_record) last = std::min(last, rule.after_step);
  }
  return last;
}

void PointVisibility::add_successors(const ChunkRef& chunk, const Axes& axes,
                                     std::int64_t step_max) {
  for (std::size_t row = 0; row < axes.steps.size(); ++row) {
    if (axes.steps[row] > step_max || is_set_aside(chunk, axes, row)) continue;
    successors_.emplace_back(place_of(chunk, axes, row),
                             history_->attempts[chunk.attempt].launch_order);
    include(axes.steps[row], axes.steps[row]);
  }
}

PointVisibility::Place PointVisibility::place_of(const ChunkRef& chunk, const Axes& axes,
                                                 std::size_t row) const {
  return {axes.steps[row], history_->attempts[chunk.attempt].role, chunk.frame->schema.flags,
          std::bit_cast<std::uint64_t>(axes.epochs[row] + 0.0)};  // The sum has no -0.
}

bool PointVisibility::is_set_aside(const ChunkRef& chunk, const Axes& axes, std::size_t row) const {
  return history_->is_set_aside(chunk.attempt, static_cast<std::uint64_t>(axes.records[row]),
                                axes.steps[row]);
}

bool PointVisibility::hides(const ChunkRef& chunk, const Axes& axes, std::size_t row) const {
  if (history_->attempts[chunk.attempt].is_superseded) return true;
  if ((chunk.frame->schema.flags & has_step) == 0) return is_replayed(chunk, axes, row);
  if (!has_ordered_steps(*chunk.frame))
    return is_replayed(chunk, axes, row) || is_rewound_norm(chunk, axes, row);
  if (is_set_aside(chunk, axes, row)) return true;
  const std::pair own(place_of(chunk, axes, row), history_->attempts[chunk.attempt].launch_order);
  const auto later = std::ranges::upper_bound(successors_, own);
  return later != successors_.end() && later->first == own.first;
}

}  // namespace waypost::store
