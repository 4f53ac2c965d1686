#include "agent/late_secrets.hpp"

#include "agent/active_run.hpp"
#include "store/checkpoints.hpp"
#include "store/manifest.hpp"
#include "store/secrets/gate.hpp"
#include "store/text.hpp"

namespace waypost::agent {
namespace {

class RecordCheck {
 public:
  explicit RecordCheck(ActiveRun& run)
      : run_(&run), experiment_(run.folder()), gate_(run.shared_redactor()) {}

  void run() {
    for (const store::HistoryEvent& event : experiment_.history().events) {
      // The leader also answers for earlier launches, which may have died before they knew.
      if (is_own(*event.stored) || run_->admission().is_leader)
        skip_if_damaged([&] { check_event(event); });
    }
    for (const store::StoredCheckpoint& checkpoint : store::list_checkpoints(experiment_)) {
      for (const store::StoredCheckpoint::Shard& shard : checkpoint.shards) {
        if (shard.attempt->id == run_->admission().attempt && !checkpoint.is_pruned)
          skip_if_damaged([&] { check_shard(shard); });
      }
    }
  }

 private:
  [[nodiscard]] bool is_own(const store::Event& event) const {
    return event.attempt == run_->admission().attempt;
  }

  /// What is damaged or gone cannot leave either.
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
    store::Json body = gate_.body_of(event);
    const std::string original = experiment_.data_of(event);
    std::string data = event.kind == "output" ? gate_.masked(original) : original;
    if (event.kind == "file") check_file(store::logged_file(experiment_, event), body, data);
    if (body == event.body && data == original) return;
    run_->writer().add_event(
        "redact",
        store::dump({{"attempt", event.stored->attempt}, {"record", event.number}, {"body", body}}),
        data);
  }

  void check_file(const store::LoggedFile& file, store::Json& body, std::string& data) {
    if (const std::optional<std::string> masked = gate_.masked_file(experiment_, file)) {
      data = store::replace_bytes(body, *masked, run_->folder(), run_->admission().attempt, file);
      return;
    }
    // Reading the large files of every earlier launch would make each resume cost the history.
    const std::string path = store::stored_path_of(file.digest);
    if ((file.path.empty() || is_own(*file.event->stored)) && !gate_.is_marked(experiment_, path) &&
        gate_.holds_secret(experiment_, file)) {
      run_->mark_secret_files({path});
    }
  }

  void check_shard(const store::StoredCheckpoint::Shard& shard) {
    for (const auto& [relative, digest] :
         store::read_manifest(shard.path, shard.record.manifest_hash)) {
      const std::string path = (shard.path / relative).lexically_relative(experiment_.folder());
      if (!gate_.is_marked(experiment_, path) &&
          gate_.holds_secret(experiment_, shard.path / relative, digest)) {
        run_->mark_secret_files({path});
      }
    }
  }

  ActiveRun* run_;
  store::Experiment experiment_;
  store::Gate gate_;
};

}  // namespace

void LateSecrets::check(ActiveRun& run, bool is_urgent) noexcept {
  // In a forked child, SQLite's locks and ours may be held by a thread that is not there.
  if (run.is_forked_child()) return;
  try {
    const std::scoped_lock lock(mutex_);
    const std::size_t known_count = run.redactor().known_count();
    const Clock::time_point now = Clock::now();
    is_put_off_ = known_count != checked_count_;
    if (!is_put_off_ || (!is_urgent && spent_ > std::chrono::seconds(1) + (now - began_) / 100))
      return;
    try {
      run.make_records_readable();
      RecordCheck(run).run();
      checked_count_ = known_count;
      is_put_off_ = false;
    } catch (const Error& error) {
      run.messages().warn_once(
          "secrets",
          store::concat("a new secret is not masked in earlier records: ", error.what()));
    }
    spent_ += Clock::now() - now;
  } catch (const std::exception&) {
    return;  // The check stays put off, and the next call tries again.
  }
}

}  // namespace waypost::agent
