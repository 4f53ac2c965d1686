#include "agent/run/late_secrets.hpp"

#include <algorithm>
#include <limits>

#include "agent/run/active_run.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/manifest.hpp"
#include "store/outbound/outbound_filter.hpp"
#include "store/read/checkpoints.hpp"

namespace waypost::agent {
namespace {

/// One pass over the experiment's events and checkpoints, which appends the corrections.
class RecordCheck {
 public:
  RecordCheck(ActiveRun& run, std::uint64_t others_bytes_max)
      : run_(&run),
        experiment_(run.folder(), run.placement().is_leader
                                      ? std::nullopt
                                      : std::optional(run.placement().sample())),
        filter_(run.shared_redactor()),
        others_bytes_left_(run.placement().is_leader ? others_bytes_max : 0) {}

  void run() {
    experiment_.for_each_event([&](const store::HistoryEvent& event) {
      // The leader also checks other ranks and earlier launches, which may never have known the
      // secret.
      if (is_own(event.stored->attempt) || run_->placement().is_leader)
        skip_if_damaged([&] { check_event(event); });
    });
    for (const auto& [series, chunks] : experiment_.history().series) check_series(series, chunks);
    for (const store::StoredCheckpoint& checkpoint : store::list_checkpoints(experiment_)) {
      for (const store::StoredCheckpoint::Shard& shard : checkpoint.shards) {
        if (!checkpoint.is_pruned && (run_->placement().is_leader || is_own(shard.attempt->id)))
          skip_if_damaged([&] { check_shard(shard); });
      }
    }
  }

 private:
  [[nodiscard]] bool is_own(const std::string& attempt) const {
    return attempt == run_->placement().attempt;
  }

  /// Charges another attempt's large file to the budget, and returns whether it fits. Without a
  /// budget, each resume would read every file that the experiment ever logged.
  bool may_read(const std::string& attempt, const store::FileDigest& digest) {
    if (is_own(attempt) || digest.bytes <= store::inline_file_bytes_max) return true;
    if (digest.bytes > others_bytes_left_) return false;
    others_bytes_left_ -= digest.bytes;
    return true;
  }

  /// Ignores damaged and missing data, which cannot be uploaded or bundled either.
  template <typename Check>
  static void skip_if_damaged(const Check& check) {
    try {
      check();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged && error.kind() != ErrorKind::not_found) throw;
    }
  }

  void check_event(const store::HistoryEvent& event) {
    if (!store::has_users_text(event.kind)) return;
    Json body = filter_.body_of(event);
    const std::string original = experiment_.data_of(event);
    std::string data =
        event.kind == store::EventKind::output ? filter_.redact_text(original) : original;
    if (event.kind == store::EventKind::file)
      check_file(store::logged_file(experiment_, event), body, data);
    if (body == event.body() && data == original) return;
    run_->writer().add(store::RedactEvent{event.stored->attempt, event.number, body}, data);
  }

  /// One correction, on the first record, masks the whole series. See store/read/masked_series.hpp.
  void check_series(const store::SeriesKey& series, const std::vector<store::ChunkRef>& chunks) {
    const store::SeriesKey masked = filter_.redact_name(series);
    // A point that is text is an event, and has had its own correction.
    const auto first = std::ranges::find_if(chunks, [](const store::ChunkRef& chunk) {
      return (chunk.frame->schema.flags & store::is_text) == 0;
    });
    if (masked == series || first == chunks.end()) return;
    run_->writer().add(
        store::RedactEvent{first->frame->attempt,
                           first->frame->record_range.first,
                           {{"series", Json::array({masked.name, masked.context})}}});
  }

  void check_file(const store::LoggedFile& file, Json& body, std::string& data) {
    if (const std::optional<std::string> masked = filter_.redact_file(experiment_, file)) {
      data = store::replace_bytes(body, *masked, run_->folder(), run_->placement().attempt, file);
      return;
    }
    const std::string path = store::stored_path_of(file.digest);
    if (may_read(file.event.stored->attempt, file.digest) &&
        !filter_.is_marked(experiment_, path) && filter_.holds_secret(experiment_, file)) {
      run_->mark_secret_files({path});
    }
  }

  void check_shard(const store::StoredCheckpoint::Shard& shard) {
    for (const auto& [relative, digest] :
         store::read_manifest(shard.path, shard.record.manifest_hash)) {
      const std::string path = (shard.path / relative).lexically_relative(experiment_.folder());
      if (!filter_.is_marked(experiment_, path) && may_read(shard.attempt->id, digest) &&
          filter_.holds_secret(experiment_, shard.path / relative, digest)) {
        run_->mark_secret_files({path});
      }
    }
  }

  ActiveRun* run_;
  store::Experiment experiment_;
  store::OutboundFilter filter_;
  std::uint64_t others_bytes_left_;
};

}  // namespace

void LateSecrets::finish(ActiveRun& run, bool is_preempted) noexcept {
  if (run.placement().is_leader && !run.is_forked_child()) {
    const store::MutexLock lock(mutex_);
    checked_count_ = first_count_;
    if (!is_preempted) others_bytes_max_ = std::numeric_limits<std::uint64_t>::max();
  }
  check(run, true);
}

void LateSecrets::check(ActiveRun& run, bool is_urgent) noexcept {
  // In a forked child, SQLite's locks and ours may be held by a thread that is not there.
  if (run.is_forked_child()) return;
  try {
    const store::MutexLock lock(mutex_);
    const std::size_t known_count = run.redactor().known_count();
    const Clock::time_point now = Clock::now();
    is_deferred_ = known_count != checked_count_;
    if (!is_deferred_ || (!is_urgent && spent_ > std::chrono::seconds(1) + (now - began_) / 100))
      return;
    try {
      run.make_records_readable();
      RecordCheck(run, others_bytes_max_).run();
      checked_count_ = known_count;
      is_deferred_ = false;
    } catch (const Error& error) {
      run.notifier().warn_once(
          "secrets", concat("a new secret is not masked in earlier records: ", error.what()));
    }
    spent_ += Clock::now() - now;
  } catch (const std::exception&) {
    return;  // The check stays put off, and the next call tries again.
  }
}

}  // namespace waypost::agent
