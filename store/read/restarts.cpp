#include "store/read/restarts.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "store/format/file_names.hpp"

namespace waypost::store {
namespace {

/// A series' name and context, over all ranks.
using SeriesName = std::pair<std::string_view, std::string_view>;

/// How many of a series' first steps show whether it begins again, or jumps to where it had been.
constexpr std::size_t leading_steps = 3;

/// What one or several launches logged of a series, counting only points with ordered steps.
struct SeriesPart {
  /// Takes in `more` points up to the step `highest`, whose chunks with the lowest steps are
  /// `lowest`.
  void add(std::uint64_t more, std::int64_t highest, std::span<const ChunkRef* const> lowest,
           std::size_t launch) {
    if (points == 0) first_launch = launch;
    points += more;
    step_max = std::max(step_max, highest);
    const auto step_of = [](const ChunkRef* chunk) { return chunk->frame->step_min; };
    for (const ChunkRef* chunk : lowest) {
      chunks.insert(std::ranges::upper_bound(chunks, step_of(chunk), {}, step_of), chunk);
      if (chunks.size() > leading_steps) chunks.pop_back();
    }
  }

  [[nodiscard]] std::int64_t step_min() const { return chunks.front()->frame->step_min; }

  std::uint64_t points = 0;
  std::int64_t step_max = std::numeric_limits<std::int64_t>::min();
  /// The chunks with the lowest steps, which hold the first `leading_steps`.
  std::vector<const ChunkRef*> chunks;
  std::size_t first_launch = 0;
};

struct Launch {
  std::vector<Attempt*> attempts;
  std::map<SeriesName, SeriesPart> series;
  std::map<std::string_view, const Json*> parameters;
  bool has_rewind = false;
  /// The launch rewound to a step above 0.
  bool has_resumed = false;
  bool has_checkpoint = false;
  /// The attempt whose checkpoint it resumed from, if `resume` named one that is known here.
  const Attempt* resumed_from = nullptr;
  /// Which launches were superseded right after this one had been considered.
  std::vector<bool> superseded_after;
};

void apply_launch_event(Launch& launch, const HistoryEvent& event, const History& history) {
  switch (event.kind) {
    case EventKind::rewind: {
      const RewindEvent rewind = RewindEvent::decode(event.body());
      launch.has_rewind = true;
      launch.has_resumed |= rewind.step > 0;
      if (!rewind.from.empty()) launch.resumed_from = history.find_attempt(owner_of(rewind.from));
      break;
    }
    case EventKind::checkpoint:
      launch.has_checkpoint = true;
      break;
    case EventKind::params:
      for (const Json& entry : event.body().at("values")) {
        if (is_auto_logged(entry)) continue;
        launch.parameters[entry.at("name").get_ref<const std::string&>()] = &entry.at("value");
      }
      break;
    default:
      break;
  }
}

/// By launch order. Only training launches have series and parameters here.
std::vector<Launch> gather_launches(History& history) {
  std::vector<Launch> launches(history.attempts.back().launch_order + 1);
  for (Attempt& attempt : history.attempts)
    launches[attempt.launch_order].attempts.push_back(&attempt);
  for (const HistoryEvent& event : history.events) {
    const Attempt& attempt = history.attempts[event.attempt];
    if (attempt.role == Role::training)
      apply_launch_event(launches[attempt.launch_order], event, history);
  }
  for (const auto& [key, chunks] : history.series) {
    SeriesPart* part = nullptr;
    for (const ChunkRef& chunk : chunks) {
      const Attempt& attempt = history.attempts[chunk.attempt];
      if (attempt.role != Role::training || !has_ordered_steps(*chunk.frame)) continue;
      if (part == nullptr || part->first_launch != attempt.launch_order)
        part = &launches[attempt.launch_order].series[{key.name, key.context}];
      part->add(chunk.frame->count, chunk.frame->step_max, std::array{&chunk},
                attempt.launch_order);
    }
  }
  return launches;
}

/// Goes through the launches in order, and keeps track of which are superseded so far.
class RestartFinder {
 public:
  RestartFinder(History& history, SegmentSet& segments)
      : history_(&history),
        segments_(&segments),
        launches_(gather_launches(history)),
        superseded_(launches_.size()) {}

  void apply() {
    for (std::size_t index = 0; index < launches_.size(); ++index) {
      Launch& launch = launches_[index];
      if (launch.resumed_from != nullptr && launch.attempts.front()->has_results)
        return_to(launch.resumed_from->launch_order, index);
      if (const std::optional<std::size_t> first = first_displaced_by(index))
        supersede(*first, index);
      launch.superseded_after = superseded_;
    }
    for (std::size_t index = 0; index < launches_.size(); ++index) {
      if (!superseded_[index]) continue;
      for (Attempt* attempt : launches_[index].attempts) attempt->is_superseded = true;
      if (launches_[index].series.empty()) continue;
      history_->diverged_launches.push_back(
          concat("attempt ", launches_[index].attempts.front()->number,
                 " is set aside with its parameters and points, since another launch trained from "
                 "the first step under the same key; `waypost export KEY --all` has them"));
    }
  }

 private:
  /// A launch that resumes from a superseded one brings that run back, and supersedes the launches
  /// between them.
  void return_to(std::size_t resumed, std::size_t index) {
    if (resumed >= index || !superseded_[resumed]) return;
    superseded_ = launches_[resumed].superseded_after;
    for (std::size_t other = resumed; other < index; ++other) superseded_[other] = other != resumed;
  }

  /// Records that the launch at `index` repeats the launches from `first` on.
  void supersede(std::size_t first, std::size_t index) {
    const Attempt& later = *launches_[index].attempts.front();
    const Attempt& earlier = *launches_[first].attempts.front();
    history_->restarts[later.id] = earlier.start.launch;
    // Of two jobs that ran at once, the one that went on for longer is the run, unless the later
    // one was meant to replace it.
    const bool is_replaced =
        earlier.is_obsolete &&
        (earlier.start.slurm_job == later.start.slurm_job || launches_[index].has_rewind);
    const bool is_outlived = later.is_terminated && !is_replaced && earlier.has_outlived(later);
    superseded_[index] = is_outlived;
    for (std::size_t other = first; other < index && !is_outlived; ++other)
      superseded_[other] = true;
  }

  /// Returns the earliest launch whose training the one at `index` began again, if there is one.
  std::optional<std::size_t> first_displaced_by(std::size_t index) {
    const Launch& launch = launches_[index];
    if (const std::optional<std::size_t> recorded = restart_in_sidecar(index)) return recorded;
    if (launch.has_resumed || launch.series.empty() ||
        !launch.attempts.front()->start.source.empty()) {
      return std::nullopt;
    }
    std::map<SeriesName, SeriesPart> earlier;
    std::map<std::string_view, const Json*> parameters;
    std::uint64_t longest = 0;
    for (std::size_t other = 0; other < index; ++other) {
      if (superseded_[other]) continue;
      // Without all of a launch's records, nobody can tell what its first step was.
      if (!std::ranges::all_of(launches_[other].attempts, &Attempt::is_whole)) return std::nullopt;
      for (const auto& [name, value] : launches_[other].parameters) parameters[name] = value;
      for (const auto& [name, part] : launches_[other].series) {
        earlier[name].add(part.points, part.step_max, part.chunks, part.first_launch);
        longest = std::max(longest, earlier[name].points);
      }
    }
    const bool has_changed = std::ranges::any_of(launch.parameters, [&](const auto& entry) {
      const auto before = parameters.find(entry.first);
      return before != parameters.end() && *before->second != *entry.second;
    });
    // With the same parameters, a rewind does all that is needed.
    if (!has_changed && launch.has_rewind) return std::nullopt;
    std::optional<std::size_t> first;
    for (const auto& [name, part] : launch.series) {
      const SeriesPart& before = earlier[name];
      // Only main series count, which have at least half as many points as the longest.
      if (before.points == 0 || 2 * before.points < longest) continue;
      const SeriesStart start = classify_start(part, before);
      if (start == SeriesStart::continues) return std::nullopt;
      // One point may be a correction, a score, or a baseline before training goes on.
      if (start == SeriesStart::begins_again || (has_changed && launch.has_checkpoint))
        first = std::min(first.value_or(index), before.first_launch);
    }
    return first;
  }

  /// A bundle may leave out the very points that showed the restart, so its sidecar records it.
  [[nodiscard]] std::optional<std::size_t> restart_in_sidecar(std::size_t index) const {
    for (const Attempt* attempt : launches_[index].attempts) {
      const auto facts = segments_->sidecar().attempts.find(attempt->id);
      if (facts == segments_->sidecar().attempts.end()) continue;
      for (std::size_t other = 0; other < index; ++other) {
        if (launches_[other].attempts.front()->start.launch == facts->second.restarts) return other;
      }
    }
    return std::nullopt;
  }

  enum class SeriesStart : std::uint8_t { continues, one_point, begins_again };

  /// Judges how a launch's part of a series follows what earlier launches logged of it.
  SeriesStart classify_start(const SeriesPart& later, const SeriesPart& earlier) {
    if (later.step_min() > earlier.step_min()) return SeriesStart::continues;
    std::set<std::int64_t> steps;
    try {
      // Some programs count their steps from 0 in every epoch, and then the epoch decides.
      const ChunkRef& ours = *later.chunks.front();
      const ChunkRef& theirs = *earlier.chunks.front();
      if ((ours.frame->schema.flags & theirs.frame->schema.flags & has_epoch) != 0 &&
          first_epoch_of(ours) > first_epoch_of(theirs)) {
        return SeriesStart::continues;
      }
      for (std::vector<std::int64_t> column; const ChunkRef* chunk : later.chunks) {
        segments_->decode(*chunk->source, *chunk->frame, Frame::steps, column);
        steps.insert(column.begin(), column.end());
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged) throw;
      return SeriesStart::continues;  // Whoever reads the series reports the damage.
    }
    if (steps.size() < 2) return SeriesStart::one_point;
    // A resumed job may log a baseline at the first step, and then jump to where it had been.
    const std::vector<double> at(steps.begin(), std::next(steps.begin(), steps.size() > 2 ? 3 : 2));
    const double usual_gap = at.size() > 2
                                 ? at[2] - at[1]
                                 : (static_cast<double>(earlier.step_max) - at[0]) /
                                       std::max(1.0, static_cast<double>(earlier.points) - 1);
    return at[1] - at[0] <= 2 * usual_gap ? SeriesStart::begins_again : SeriesStart::continues;
  }

  double first_epoch_of(const ChunkRef& chunk) {
    std::vector<double> epochs;
    segments_->decode(*chunk.source, *chunk.frame, Frame::epochs, epochs);
    return epochs.front();
  }

  History* history_;
  SegmentSet* segments_;
  std::vector<Launch> launches_;
  std::vector<bool> superseded_;
};

}  // namespace

void apply_restarts(History& history, SegmentSet& segments) {
  const auto first = std::ranges::find(history.attempts, Role::training, &Attempt::role);
  const bool has_several = std::any_of(first, history.attempts.end(), [&](const Attempt& other) {
    return other.role == Role::training && other.launch_order != first->launch_order;
  });
  if (has_several) RestartFinder(history, segments).apply();
}

}  // namespace waypost::store
