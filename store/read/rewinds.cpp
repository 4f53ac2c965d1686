#include "store/read/rewinds.hpp"

#include <algorithm>
#include <limits>
#include <span>
#include <tuple>
#include <unordered_map>

namespace waypost::store {
namespace {

constexpr std::uint64_t every_record = std::numeric_limits<std::uint64_t>::max();

/// What one rewind covers, should it take effect.
struct Covered {
  /// The last record that is covered of each attempt, by the attempt's index.
  std::map<std::size_t, std::uint64_t> attempts;
  /// The orders of the launches whose training attempts are covered whole. Every rank names the
  /// same ones, so they are not expanded for each rank.
  std::vector<std::size_t> launches;
};

/// The chunks with ordered steps of one name and context, over all ranks.
struct OrderedChunks {
  /// By the attempt's index.
  std::multimap<std::size_t, const Frame*> frames;
  /// The highest step of each training launch, by its order.
  std::map<std::size_t, std::int64_t> step_max;
};

template <typename Value>
void add_once(std::vector<Value>& values, const Value& value) {
  if (std::ranges::find(values, value) == values.end()) values.push_back(value);
}

class Rewinder {
 public:
  explicit Rewinder(History& history) : history_(&history) {
    for (const Attempt& attempt : history.attempts)
      launch_orders_.emplace(attempt.start.launch, attempt.launch_order);
  }

  void apply() {
    for (const HistoryEvent& event : history_->events) {
      if (event.kind == EventKind::checkpoint)
        saves_[event.body().at("folder").get_ref<const std::string&>()] = &event;
      if (event.kind == EventKind::rewind) apply(event, RewindEvent::decode(event.body()));
    }
  }

 private:
  void apply(const HistoryEvent& event, const RewindEvent& rewind) {
    const Attempt& resumer = history_->attempts[event.attempt];
    const bool is_finished = resumer.state == State::finished;
    const Covered covered = covered_by(resumer, rewind, resumer.on_store_clock(event.time_ms));
    if (const auto save = saves_.find(rewind.from); save != saves_.end()) {
      const bool is_new =
          replayed_.emplace(resumer.launch_order, save->second, covered.launches).second;
      for_each_attempt(covered, is_new, [&](std::size_t attempt, std::uint64_t last_record) {
        add_replay(attempt,
                   {.launch = resumer.launch_order, .after_record = {}, .last_record = last_record},
                   *save->second);
      });
    }
    std::set<std::uint64_t>& in_effect = history_->rewinds[event.attempt];
    // A sidecar may already say that the rewind took effect, through points that were left out.
    if (!in_effect.contains(event.number) && !takes_effect(event, covered, rewind.step)) return;
    in_effect.insert(event.number);
    const bool is_new = applied_.emplace(rewind.step, is_finished, covered.launches).second;
    for_each_attempt(covered, is_new, [&](std::size_t attempt, std::uint64_t last_record) {
      add_once(history_->rewound_ranges[attempt], {last_record, rewind.step});
      history_->attempts[attempt].is_obsolete |= is_finished;
    });
  }

  [[nodiscard]] Covered covered_by(const Attempt& resumer, const RewindEvent& rewind,
                                   std::int64_t time_ms) const {
    Covered covered;
    std::set<std::size_t> still_running;
    for (const auto& [id, last_record] : rewind.saw) {
      const auto found = history_->attempt_index.find(id);
      if (found == history_->attempt_index.end()) continue;
      const Attempt& earlier = history_->attempts[found->second];
      // A process that was replaced may wake and log more, which is then covered too. But if the
      // attempt that resumed came to nothing, it may have been started by mistake beside a sound
      // run.
      const bool covers_later = resumer.state == State::finished || earlier.is_obsolete;
      covered.attempts[found->second] = covers_later ? every_record : last_record;
      if (!covers_later && earlier.records.last() > last_record)
        still_running.insert(earlier.launch_order);
    }
    for (const std::string& launch : rewind.launches) {
      const auto found = launch_orders_.find(launch);
      if (found == launch_orders_.end()) continue;
      if (!still_running.contains(found->second)) {
        covered.launches.push_back(found->second);
        continue;
      }
      // Only the clock can tell which of that launch's other ranks had already stopped.
      for (const Attempt& other : attempts_of(found->second)) {
        if (other.role == Role::training && other.on_store_clock(other.last_seen_ms) <= time_ms)
          covered.attempts.try_emplace(index_of(other), every_record);
      }
    }
    return covered;
  }

  /// Calls `use(attempt, last_record)` for the covered attempts. Without `has_launches`, it leaves
  /// out the whole launches, which another rank's rewind has already dealt with.
  template <typename Use>
  void for_each_attempt(const Covered& covered, bool has_launches, const Use& use) const {
    for (const auto& [attempt, last_record] : covered.attempts) use(attempt, last_record);
    if (!has_launches) return;
    for (const std::size_t launch : covered.launches) {
      for (const Attempt& attempt : attempts_of(launch)) {
        if (attempt.role == Role::training) use(index_of(attempt), every_record);
      }
    }
  }

  [[nodiscard]] std::span<const Attempt> attempts_of(std::size_t launch) const {
    return std::ranges::equal_range(history_->attempts, launch, {}, &Attempt::launch_order);
  }

  [[nodiscard]] std::size_t index_of(const Attempt& attempt) const {
    return static_cast<std::size_t>(&attempt - history_->attempts.data());
  }

  /// A resume bears on the attempts from its checkpoint's launch on. `save` is that checkpoint.
  void add_replay(std::size_t attempt, Replay replay, const HistoryEvent& save) {
    const std::size_t saver = history_->attempts[save.attempt].launch_order;
    const std::size_t order = history_->attempts[attempt].launch_order;
    if (order > saver) replay.after_record = 0;
    if (attempt == save.attempt) replay.after_record = save.number;
    if (order >= saver) add_once(history_->replays[attempt], replay);
  }

  /// A rewind takes effect once its attempt has saved a checkpoint past its step, or has logged
  /// past that step in a series that the rewind would cut. A job that only loads a checkpoint and
  /// scores it therefore hides nothing.
  bool takes_effect(const HistoryEvent& rewind, const Covered& covered,
                    std::optional<std::int64_t> step) {
    if (covered.attempts.empty() && covered.launches.empty()) return false;
    const std::vector<HistoryEvent>& events = history_->events;
    for (const HistoryEvent& event : std::span(&rewind, events.data() + events.size())) {
      if (event.attempt != rewind.attempt) break;
      if (event.kind == EventKind::checkpoint && CheckpointEvent::decode(event.body()).step > step)
        return true;
    }
    if (logged_by_.empty()) index_series();
    const OrderedChunks* tried = nullptr;
    for (const auto& [series, frame] : logged_by_[rewind.attempt]) {
      if (series == tried || frame->step_max <= step || frame->record_range.last <= rewind.number)
        continue;
      tried = series;
      if (would_cut(*series, covered, step)) return true;
    }
    return false;
  }

  static bool would_cut(const OrderedChunks& series, const Covered& covered,
                        std::optional<std::int64_t> step) {
    for (const auto& [attempt, last_record] : covered.attempts) {
      for (auto [one, end] = series.frames.equal_range(attempt); one != end; ++one) {
        if (one->second->step_max > step && one->second->record_range.first <= last_record)
          return true;
      }
    }
    return std::ranges::any_of(covered.launches, [&](std::size_t launch) {
      const auto found = series.step_max.find(launch);
      return found != series.step_max.end() && found->second > step;
    });
  }

  void index_series() {
    logged_by_.resize(history_->attempts.size());
    for (const auto& [key, chunks] : history_->series) {
      OrderedChunks& series = series_[{key.name, key.context}];
      for (const ChunkRef& chunk : chunks) {
        if (!has_ordered_steps(*chunk.frame)) continue;
        const Attempt& attempt = history_->attempts[chunk.attempt];
        series.frames.emplace(chunk.attempt, chunk.frame);
        logged_by_[chunk.attempt].emplace_back(&series, chunk.frame);
        if (attempt.role != Role::training) continue;
        std::int64_t& highest =
            series.step_max.try_emplace(attempt.launch_order, chunk.frame->step_max).first->second;
        highest = std::max(highest, chunk.frame->step_max);
      }
    }
  }

  History* history_;
  std::map<std::string_view, std::size_t> launch_orders_;
  /// The `checkpoint` events so far, by folder.
  std::unordered_map<std::string_view, const HistoryEvent*> saves_;
  /// These two are filled when a rewind first needs them. `logged_by_` is by the attempt's index.
  std::map<std::pair<std::string_view, std::string_view>, OrderedChunks> series_;
  std::vector<std::vector<std::pair<const OrderedChunks*, const Frame*>>> logged_by_;
  /// What has been applied to whole launches.
  std::set<std::tuple<std::size_t, const HistoryEvent*, std::vector<std::size_t>>> replayed_;
  std::set<std::tuple<std::optional<std::int64_t>, bool, std::vector<std::size_t>>> applied_;
};

}  // namespace

void apply_rewinds(History& history) {
  history.rewound_ranges.resize(history.attempts.size());
  history.replays.resize(history.attempts.size());
  if (std::ranges::count(history.events, EventKind::rewind, &HistoryEvent::kind) > 0)
    Rewinder(history).apply();
}

}  // namespace waypost::store
