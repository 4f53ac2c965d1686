#include "store/read/health.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "store/base/clock.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/format/manifest.hpp"
#include "store/read/divergence.hpp"

namespace waypost::store {
namespace {

constexpr std::int64_t minute_ms = 60'000;
/// A job has stalled if it makes no progress for this long, and for this many times its longest
/// pause so far.
constexpr std::int64_t stall_min_ms = 5 * minute_ms;
constexpr std::int64_t longest_pauses_in_a_stall = 4;
/// The first evaluation or save may take longer than any pause before it. It shows in output or in
/// an unfinished checkpoint, and then gets this long.
constexpr std::int64_t busy_stall_min_ms = 60 * minute_ms;
/// A filesystem with less room than one journal counts as full.
constexpr std::uint64_t full_disk_bytes = journal_bytes_max;

bool is_training_in_view(const Attempt& attempt) {
  return attempt.role == Role::training && !attempt.is_superseded && !attempt.only_scores;
}

/// The records that show progress: points other than `sys.*`, checkpoints and logged files. All
/// times are on the store's clock.
class ProgressRecords {
 public:
  explicit ProgressRecords(const Experiment& experiment) : experiment_(&experiment) {
    const History& history = experiment.history();
    std::set<const Frame*> seen;
    for (const auto& [key, chunks] : history.series) {
      if (key.name.starts_with("sys.")) continue;
      for (const ChunkRef& chunk : chunks) {
        if (!add(chunk.attempt, chunk.frame->time_last_ms)) continue;
        // The ranks keep step with each other, so the lowest shows the rhythm of all.
        if (key.rank == 0 && seen.insert(chunk.frame).second) frames_.push_back(chunk);
      }
    }
    for (const HistoryEvent& event : history.events) {
      if (event.kind == EventKind::checkpoint) add(event.attempt, event.time_ms);
    }
    for (const EventPage& page : history.pages_of(EventGroup::files))
      add(page.attempt, page.blocks.back().block->time_last_ms);
  }

  [[nodiscard]] std::int64_t last_ms() const { return last_ms_; }

  /// Returns the longest time from the start of a process or from one point to the next point. It
  /// is empty if there are too few points to have a rhythm.
  [[nodiscard]] std::optional<std::int64_t> longest_pause_ms() const {
    constexpr std::size_t points_min = 3;
    std::map<std::size_t, std::vector<std::int64_t>> by_attempt;
    std::vector<std::int64_t> times;
    std::size_t count = 0;
    for (const ChunkRef& chunk : frames_) {
      experiment_->segments().decode(*chunk.source, *chunk.frame, Frame::times, times);
      std::ranges::unique_copy(times, std::back_inserter(by_attempt[chunk.attempt]));
      count = std::max(count, times.size());
    }
    if (count < points_min) return std::nullopt;
    std::int64_t longest = 0;
    for (auto& [attempt, all] : by_attempt) {
      all.push_back(experiment_->attempts()[attempt].start_ms);
      std::ranges::sort(all);
      for (std::size_t index = 1; index < all.size(); ++index)
        longest = std::max(longest, all[index] - all[index - 1]);
    }
    return longest;
  }

 private:
  bool add(std::size_t index, std::int64_t time_ms) {
    const Attempt& attempt = experiment_->attempts()[index];
    if (!is_training_in_view(attempt)) return false;
    last_ms_ = std::max(last_ms_, attempt.on_store_clock(time_ms));
    return true;
  }

  const Experiment* experiment_;
  std::vector<ChunkRef> frames_;
  std::int64_t last_ms_ = 0;
};

/// Whether a running process has printed since this time, or is in the middle of a checkpoint.
bool is_busy(const Experiment& experiment, std::int64_t since_ms) {
  const History& history = experiment.history();
  const auto is_recent = [&](const EventPage& page) {
    return history.attempts[page.attempt].on_store_clock(page.blocks.back().block->time_last_ms) >
           since_ms;
  };
  const auto is_unfinished = [&](const std::string& name) {
    const Attempt* const owner = history.find_attempt(owner_of(name));
    return owner != nullptr && owner->state == State::running &&
           !is_present(experiment.folder() / checkpoints_folder / name / manifest_name);
  };
  return std::ranges::any_of(history.pages_of(EventGroup::output), is_recent) ||
         std::ranges::any_of(experiment.segments().checkpoint_names(), is_unfinished);
}

/// The job's own heartbeats tell the time, so the reader's clock plays no part.
Health stall_of(const Experiment& experiment) {
  std::int64_t started_ms = 0;
  std::int64_t alive_ms = 0;
  for (const Attempt& attempt : experiment.attempts()) {
    if (attempt.state != State::running || !is_training_in_view(attempt)) continue;
    started_ms = std::max(started_ms, attempt.on_store_clock(attempt.start_ms));
    alive_ms = std::max(alive_ms, attempt.on_store_clock(attempt.last_seen_ms));
  }
  if (alive_ms - started_ms < stall_min_ms) return {};
  const ProgressRecords progress(experiment);
  const std::int64_t since_ms = std::max(progress.last_ms(), started_ms);
  const std::int64_t silence_ms = alive_ms - since_ms;
  if (silence_ms < stall_min_ms) return {};
  const std::optional<std::int64_t> pause_ms = progress.longest_pause_ms();
  if (!pause_ms || silence_ms / longest_pauses_in_a_stall < *pause_ms ||
      (silence_ms < busy_stall_min_ms && is_busy(experiment, alive_ms - stall_min_ms))) {
    return {};
  }
  return {Health::Kind::stalled,
          concat("it is alive, and has logged nothing for ", silence_ms / minute_ms,
                 " minutes; its longest pause before was ", *pause_ms / 1000, " s"),
          since_ms};
}

/// A process whose disk is full cannot record that, so this goes by its error or by the disk.
Health fullness_of(const Experiment& experiment) {
  const ExperimentStatus& status = experiment.history().status;
  const std::string error = lower_case(status.error);
  if (error.find("no space left on device") != std::string::npos ||
      error.find("disk quota exceeded") != std::string::npos) {
    return {Health::Kind::disk_full, "it ran out of disk space: " + last_line_of(status.error)};
  }
  // A writer that cannot write its heartbeats soon looks dead.
  const bool may_be_writing =
      status.state == State::running || (status.state == State::dead && !status.is_certain &&
                                         age_of(experiment.last_seen_ms()) < std::chrono::days(1));
  if (!may_be_writing) return {};
  const std::uint64_t free_bytes = filesystem_of(experiment.folder()).free_bytes;
  if (free_bytes >= full_disk_bytes) return {};
  return {Health::Kind::disk_full,
          concat("the store's filesystem has only ", format_bytes(free_bytes), " left")};
}

}  // namespace

std::string_view name_of(Health::Kind kind) {
  return health_names.at(static_cast<std::size_t>(kind));
}

Health health_of(const Experiment& experiment) {
  if (Health full = fullness_of(experiment); full.kind != Health::Kind::ok) return full;
  try {
    if (experiment.state() == State::running) {
      if (Health stall = stall_of(experiment); stall.kind != Health::Kind::ok) return stall;
    }
  } catch (const Error& error) {
    // Whoever reads the points reports their damage.
    if (error.kind() != ErrorKind::damaged && error.kind() != ErrorKind::not_found) throw;
  }
  const std::string loss =
      diverged_loss(experiment, 0, is_training_in_view, NeverFinite::is_diverged);
  if (loss.empty()) return {};
  return {Health::Kind::diverged,
          concat("the last value of ", in_quotes(loss), " is not finite, or has exploded")};
}

}  // namespace waypost::store
