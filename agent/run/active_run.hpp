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
#include "agent/run/late_secrets.hpp"
#include "agent/run/run_registry.hpp"
#include "agent/run/upload_supervisor.hpp"
#include "agent/start/attempt_placement.hpp"
#include "store/read/logged_files.hpp"
#include "store/secrets/redactor.hpp"
#include "store/write/writer.hpp"

namespace waypost::agent {

/// What stands behind a `Run`: its attempt, from admission to the end. Its calls throw `Error`.
class ActiveRun {
 public:
  /// The run is ended at `exit` if it is still going then.
  static std::shared_ptr<ActiveRun> start(const Options& options,
                                          const std::string& wrapper_id = {});

  ~ActiveRun();

  [[nodiscard]] const RunConfig& request() const { return request_; }
  [[nodiscard]] const AttemptPlacement& placement() const { return admission_; }
  [[nodiscard]] const Capture& capture() const { return capture_; }
  [[nodiscard]] const UserNotifier& messages() const { return messages_; }
  store::Redactor& redactor() { return *redactor_; }
  [[nodiscard]] std::shared_ptr<store::Redactor> shared_redactor() const { return redactor_; }
  LateSecrets& late_secrets() { return late_secrets_; }
  [[nodiscard]] store::Path folder() const { return request_.store.folder_of(admission_.key); }
  [[nodiscard]] bool is_forked_child() const { return fork_count != fork_count_at_start_; }

  /// A forked child gets a writer and an attempt of its own when it first logs.
  store::Writer& writer() {
    if (writer_fork_count_ != fork_count) [[unlikely]]
      open_child_writer();
    return *writer_;
  }

  /// Whether another rank of the launch is known to be lower, and so the one to prune.
  std::atomic<bool>& has_lower_rank() { return has_lower_rank_; }

  void log_params(const store::Json& map, const store::Json& extras = store::Json::object());
  /// These two mask the file if its label `is_masked`, and else search it. They return its hash.
  std::string log_file(const store::Path& file, const store::FileAttributes& label);
  std::string log_data(std::string_view bytes, const store::FileAttributes& label,
                       const store::Path& source = {});
  void hide_secret(std::string_view value);
  /// Records that these files hold a secret. The paths are relative to the experiment's folder.
  void mark_secret_files(const std::vector<std::string>& paths);
  /// Returns once a reader of the experiment would see all that was logged so far.
  void make_records_readable();
  void log_output(std::string_view text, Stream stream);
  /// Does nothing in a forked child, or after the end.
  void log_console(std::string_view text, Stream stream);
  void log_detail(std::string_view topic, const store::Json& value);
  void add_event(store::EventKind kind, store::Json body);
  void set_name(std::string_view name);
  void add_tags(const std::vector<std::string>& tags);
  void flush();
  void end(State state, std::string_view error);

 private:
  ActiveRun(const Options& options, const store::Settings& settings, const std::string& wrapper_id);

  std::string log_blocks(const store::FileAttributes& label,
                         const std::function<void(const store::BlockSink&)>& read,
                         const store::Path& source);
  void store_output(std::string_view masked, Stream stream, bool is_copy = false);
  void keep_lines(std::string_view lines, Stream stream);
  void finish_capturing(State state) noexcept;
  /// Has the wrapper mask the secrets that only this process knows.
  void share_secrets(bool waits);
  /// Follows each call that may have taught the redactor a secret.
  void note_new_secrets();
  void record_parent();

  [[nodiscard]] store::WriterOptions writer_options() const;
  void introduce(const store::Filesystem& filesystem) const;
  void learn_from_earlier_launches(const store::Experiment& found);
  void open_child_writer();
  void forget_inherited_writer();

  const RunConfig request_;
  const UserNotifier messages_;
  AttemptPlacement admission_;
  const std::shared_ptr<store::Redactor> redactor_;
  LateSecrets late_secrets_;
  std::atomic<std::size_t> shared_secrets_ = 0;
  const Capture capture_;
  bool writes_directly_ = true;
  std::unique_ptr<store::Writer> writer_;
  std::optional<UploadSupervisor> online_;
  struct EarlierParam {
    store::Json value;
    std::atomic<bool> is_change_said = false;
  };
  /// The last launch's, for saying what has changed.
  std::map<std::string, EarlierParam> earlier_params_;
  std::atomic<bool> has_lower_rank_ = false;

  const unsigned fork_count_at_start_ = fork_count;
  std::atomic<unsigned> writer_fork_count_ = fork_count.load();
  std::mutex child_mutex_;
  std::once_flag ending_;
  std::exception_ptr failure_at_end_;

  std::recursive_mutex console_mutex_;
  /// These two are by stream, and the consoles are gone after the end.
  std::array<OutputMasker, 2> maskers_;
  std::vector<TerminalFilter> consoles_{2};
  /// The last standard output of a rank that is not the leader.
  std::string held_output_;
  OutputMasker held_masker_;
  std::unique_ptr<EnvironmentCollector> observer_;
};

}  // namespace waypost::agent
