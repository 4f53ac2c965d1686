// The engine behind the public `Run`: one attempt, from its start to its end. It masks the secrets
// in whatever is logged, and passes the records to a `store::Writer`. It also owns the run's other
// parts, each of which has a header in this folder: the environment collector, the upload
// supervisor, the user notifier and the check for late secrets. checkpointing.hpp works on top of
// it.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include <waypost/run.hpp>

#include "agent/capture/output_masker.hpp"
#include "agent/capture/terminal_filter.hpp"
#include "agent/run/environment_collector.hpp"
#include "agent/run/experiment_view.hpp"
#include "agent/run/late_secrets.hpp"
#include "agent/run/name_screen.hpp"
#include "agent/run/run_registry.hpp"
#include "agent/run/upload_supervisor.hpp"
#include "agent/start/attempt_placement.hpp"
#include "store/base/mutex.hpp"
#include "store/read/logged_files.hpp"
#include "store/secrets/redactor.hpp"
#include "store/write/writer.hpp"

namespace waypost::agent {

/// Any thread may call a run, and its calls throw `Error`, which agent/run.cpp turns into a
/// `Status`. A call that has no comment here does what the `Run` call of the same name does.
///
/// A forked child inherits the object without its threads, and perhaps with its mutexes locked. The
/// child therefore opens a writer of its own, and takes none of those mutexes.
class ActiveRun {
 public:
  /// Starts a run, and registers it to be ended at `exit` if it is still open then. `wrapper_id` is
  /// given only for the attempt of `waypost run` itself.
  static std::shared_ptr<ActiveRun> start(const Options& options,
                                          const std::string& wrapper_id = {});

  /// Writes no end record, so call `end` first.
  ~ActiveRun();

  [[nodiscard]] const RunConfig& config() const { return config_; }
  [[nodiscard]] const AttemptPlacement& placement() const { return placement_; }
  /// Returns what this process captures, which depends on its rank, unlike `config().capture`.
  [[nodiscard]] const Capture& capture() const { return capture_; }
  [[nodiscard]] const UserNotifier& notifier() const { return notifier_; }
  store::Redactor& redactor() { return *redactor_; }
  [[nodiscard]] std::shared_ptr<store::Redactor> shared_redactor() const { return redactor_; }
  LateSecrets& late_secrets() { return late_secrets_; }
  NameScreen& name_screen() { return name_screen_; }
  /// Returns the experiment's folder.
  [[nodiscard]] Path folder() const { return config_.store.folder_of(placement_.key); }
  [[nodiscard]] bool is_forked_child() const { return fork_count != fork_count_at_start_; }
  /// Throws `invalid` in a forked child, for the calls that only the run's own process may make.
  void refuse_in_forked_child() const;

  /// Returns this process's writer, which masks nothing. In a forked child, the first call opens a
  /// new attempt, and may throw.
  store::Writer& writer() {
    if (writer_fork_count_ != fork_count) [[unlikely]]
      open_child_writer();
    return *writer_;
  }

  /// Set once another rank of the launch is known to be lower, and so is the one that prunes.
  std::atomic<bool>& has_lower_rank() { return has_lower_rank_; }
  /// Notes the folder of the checkpoint that is being saved, and returns that of the one before.
  Path exchange_last_checkpoint(Path folder) EXCLUDES(checkpoint_mutex_) {
    const store::MutexLock lock(checkpoint_mutex_);
    return std::exchange(last_checkpoint_, std::move(folder));
  }
  ExperimentView& view() { return *view_; }
  /// Returns how often this was called before. `resume` calls it, to pair its calls across ranks.
  int count_resume() { return resumes_++; }

  /// `extras` holds the fields of `ParamOptions`, which are stored beside each value.
  void log_params(const Json& map, const Json& extras = Json::object());
  /// Stores a file, and returns the hash of the stored bytes. If `attributes.is_masked()`, its
  /// secrets are masked. Otherwise it is searched, and marked if it holds one.
  std::string log_file(const Path& file, const store::FileAttributes& attributes);
  /// Like `log_file`, for bytes in memory. `source` is the file that they were read from, if any.
  std::string log_data(std::string_view bytes, const store::FileAttributes& attributes,
                       const Path& source = {});
  void hide_secret(std::string_view value);
  /// Records that these files hold a secret. The paths are relative to the experiment's folder.
  void mark_secret_files(const std::vector<std::string>& paths);
  /// Waits until a reader of the experiment would see all that was logged so far. Throws if that
  /// takes over five seconds.
  void make_records_readable();
  void log_output(std::string_view text, Stream stream);
  /// Does nothing in a forked child, or after the end.
  void log_console(std::string_view text, Stream stream);
  void log_detail(std::string_view topic, const Json& value);
  /// Masks the secrets in `body`, and logs it. Throws `io` if the writer had to drop it.
  void add_event(store::EventKind kind, Json body);
  void set_name(std::string_view name);
  void add_tags(const std::vector<std::string>& tags);
  void flush();
  void mark_complete() { is_complete_ = true; }
  /// Only the first call ends the run. A concurrent call waits for it, and every call throws if the
  /// records could not be stored. In a forked child, this closes only the child's own attempt.
  void end(State state, std::string_view error);

 private:
  /// Tells the user why the state is `unknown`, if it is after an end with this state and error.
  void report_doubt(State state, std::string_view error) const noexcept;
  ActiveRun(const Options& options, const store::Settings& settings, const std::string& wrapper_id);

  /// Stores the file whose bytes `read` passes to its argument, and returns their hash.
  std::string log_blocks(const store::FileAttributes& attributes,
                         const std::function<void(const store::BlockSink&)>& read,
                         const Path& source);
  /// Logs output that has already been masked.
  void store_output(std::string_view masked, Stream stream, bool is_copy = false);
  void mask_and_store(std::string_view text, Stream stream) REQUIRES(console_mutex_);
  /// Stores finished lines, holds them back or drops them, according to this process's rank.
  void record_lines(std::string_view lines, Stream stream) REQUIRES(console_mutex_);
  /// Stops the collector, and stores the output that the filters and maskers still hold.
  void finish_capturing(State state) noexcept;
  /// Asks the wrapper, if there is one, to mask the secrets that it has not been told of yet.
  void share_secrets(bool waits);
  /// Must follow each call that may have taught the redactor a secret.
  void propagate_new_secrets();
  /// In a repetition, records the parent experiment, and takes over its name and tags.
  void record_repro_parent();

  [[nodiscard]] store::WriterOptions writer_options() const;
  void report_start(const store::Filesystem& filesystem) const;
  /// Warns of conflicts with earlier launches, and remembers their parameters.
  void review_earlier_launches(const store::Experiment& found);
  /// Seals the journals of attempts that are proven dead. The leader does so for all in its sample,
  /// and every other rank for its own.
  void recover_earlier_attempts(store::Experiment& found);
  void open_child_writer();

  // The members of this group are constant after construction, or synchronize themselves.
  const RunConfig config_;
  const UserNotifier notifier_;
  AttemptPlacement placement_;
  const std::shared_ptr<store::Redactor> redactor_;
  LateSecrets late_secrets_;
  NameScreen name_screen_{*redactor_};
  /// How many of the redactor's secrets the wrapper has been told of.
  std::atomic<std::size_t> shared_secrets_ = 0;
  const Capture capture_;
  /// Whether logging calls write to the journal themselves, so that no record waits in a queue.
  bool writes_directly_ = true;
  /// Replaced only in a forked child, by `open_child_writer`.
  std::unique_ptr<store::Writer> writer_;
  std::optional<UploadSupervisor> upload_supervisor_;
  struct EarlierParam {
    Json value;
    std::atomic<bool> is_change_reported = false;
  };
  /// The parameters of earlier launches by name, for reporting changes. Only the leader has them.
  std::map<std::string, EarlierParam> earlier_params_;
  store::Mutex checkpoint_mutex_;
  Path last_checkpoint_ GUARDED_BY(checkpoint_mutex_);
  std::atomic<bool> has_lower_rank_ = false;
  std::atomic<bool> is_complete_ = false;
  std::atomic<int> resumes_ = 0;
  std::unique_ptr<ExperimentView> view_;

  const unsigned fork_count_at_start_ = fork_count;
  /// The value of `fork_count` in the process that opened `writer_`. It is set after `writer_`, so
  /// a thread that finds it current may use the writer without a lock.
  std::atomic<unsigned> writer_fork_count_ = fork_count.load();
  /// Lets only one of a forked child's threads open the child's writer.
  store::Mutex child_mutex_;
  std::once_flag end_once_;
  std::exception_ptr failure_at_end_;
  /// Whether the program has recorded that it stopped or lost a child process.
  std::atomic<bool> has_child_ends_ = false;

  /// Whoever takes this mutex must hold a `StreamCopyPause`.
  store::Mutex console_mutex_;
  /// One masker for each `Stream`.
  std::array<OutputMasker, 2> maskers_ GUARDED_BY(console_mutex_);
  /// One filter for each `Stream`, and none once the run has ended.
  std::vector<TerminalFilter> filters_ GUARDED_BY(console_mutex_){2};
  /// The last standard output of a rank that is not the leader, masked. It is stored only if the
  /// rank fails or is preempted.
  std::string output_tail_ GUARDED_BY(console_mutex_);
  OutputMasker tail_masker_ GUARDED_BY(console_mutex_);
  /// Declared last, so that it stops calling the run before any other member is destroyed.
  std::unique_ptr<EnvironmentCollector> collector_;
};

}  // namespace waypost::agent
