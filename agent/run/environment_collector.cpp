#include "agent/run/environment_collector.hpp"

#include <cstdlib>

#include "agent/capture/capture_options.hpp"
#include "agent/capture/host.hpp"
#include "agent/os/git.hpp"
#include "agent/os/system_metrics.hpp"
#include "agent/run/active_run.hpp"
#include "agent/start/wrapper_channel.hpp"
#include "store/base/cpu_info.hpp"
#include "store/base/mutex.hpp"
#include "store/base/text.hpp"
#include "store/base/threads.hpp"

namespace waypost::agent {
namespace {

/// Returns the value of the detail `launch`, which is what `waypost repro` needs. A run that shares
/// its experiment with a `waypost run` keeps the wrapper's command too.
Json describe_launch(const ActiveRun& run, const std::vector<std::string>& command) {
  const RunConfig& config = run.config();
  Json launch = describe_start(command);
  const std::string outer = store::get_env(wrapped_command_variable);
  if (!config.own_wrapper.empty()) {
    launch["wrapper"] = Json(launch);
  } else if (!run.placement().start.wrapper.empty() && !outer.empty()) {
    launch["wrapper"] = store::parse_json(outer);
  }
  launch.erase("command");  // It is among the details of the host.
  std::vector<std::string> uncaptured;
  for (const CaptureSwitch& one : capture_switches) {
    if (!*(config.capture.*one.field)) uncaptured.emplace_back(one.name);
  }
  launch.update({{"cpu", store::processor_name()},
                 {"cores", store::usable_cores()},
                 {"waypost", WAYPOST_VERSION},
                 {"is_wrapped", config.channel.has_value()},
                 {"ordinal", config.ordinal.value_or(0)},
                 {"online", config.online},
                 {"uncaptured", uncaptured}});
  return launch;
}

constexpr std::chrono::seconds git_timeout{5};
constexpr std::chrono::seconds first_sample_after{1};
constexpr std::chrono::seconds sample_interval{30};

/// Reads `CUDA_VISIBLE_DEVICES`. An empty value means no GPU, whereas an unset variable means all.
std::optional<std::string> visible_gpus() {
  const char* const value = std::getenv("CUDA_VISIBLE_DEVICES");
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace

/// The thread calls the run only while it holds `mutex_` and `run_` is not null. It never holds the
/// mutex while it waits for git, `/proc` or the driver.
class EnvironmentCollector::SharedState {
 public:
  SharedState(ActiveRun& run, const Capture& capture, bool is_deferring)
      : capture_(capture), run_(&run), is_deferring_(is_deferring) {}

  [[nodiscard]] bool needs_thread() const { return git_ || wants_system_metrics(capture_); }

  void record_process(const ActiveRun& run,
                      const std::optional<std::vector<std::string>>& wrapped_command) {
    warn_on_failure([&] {
      Json host = *capture_.host ? describe_host() : Json::object();
      if (*capture_.command) {
        const std::vector<std::string> command =
            wrapped_command ? *wrapped_command : command_line();
        host["command"] = command;
        record_detail("launch", describe_launch(run, command));
      }
      record_detail("host", host);
      if (*capture_.job) record_detail("system_info", describe_job());
    });
  }

  /// The body of the thread.
  void collect() {
    if (git_) warn_on_failure([this] { record_git(); });
    {
      const store::MutexLock lock(mutex_);
      is_waiting_for_git_ = false;
    }
    changed_.notify_all();
    if (wants_system_metrics(capture_)) warn_on_failure([this] { keep_sampling(); });
  }

  void finish() {
    const store::MutexLock lock(mutex_);
    if (run_ == nullptr) return;
    const auto deadline = std::chrono::steady_clock::now() + git_timeout;
    while (is_waiting_for_git_ && changed_.wait_until(mutex_, deadline)) {
    }
    if (is_waiting_for_git_)
      run_->notifier().warn("the git state is left out: git had not answered when the run ended");
    for (const Entry& entry : std::exchange(deferred_, {})) entry(*run_);
    run_ = nullptr;
    changed_.notify_all();
  }

  void stop() {
    const store::MutexLock lock(mutex_);
    run_ = nullptr;
    changed_.notify_all();
  }

 private:
  using Entry = std::function<void(ActiveRun&)>;

  void warn_on_failure(const std::function<void()>& task) {
    try {
      task();
    } catch (const std::exception& error) {
      const store::MutexLock lock(mutex_);
      if (run_ != nullptr)
        run_->notifier().warn(concat("a part of the environment was not recorded: ", error.what()));
    }
  }

  /// Applies `entry` to the run, at once or in `finish`.
  void record(Entry entry) {
    const store::MutexLock lock(mutex_);
    if (is_deferring_) {
      deferred_.push_back(std::move(entry));
    } else if (run_ != nullptr) {
      entry(*run_);
    }
  }

  void record_detail(std::string topic, Json value) {
    if (value.empty()) return;
    record([topic = std::move(topic), value = std::move(value)](ActiveRun& run) {
      run.log_detail(topic, value);
    });
  }

  void record_git() {
    const std::optional<GitState> state = git_->state();
    if (state && *capture_.git) record_detail("git", describe_git(*state));
    std::string patch = state && *capture_.git_patch ? git_->patch() : "";
    if (patch.empty()) return;
    record([patch = std::move(patch)](ActiveRun& run) {
      run.log_data(patch, {.name = store::git_patch_name, .type = store::git_patch_type});
    });
  }

  /// Sleeps, and returns false as soon as the collector is stopped.
  bool pause(std::chrono::seconds length) {
    const store::MutexLock lock(mutex_);
    const auto deadline = std::chrono::steady_clock::now() + length;
    while (run_ != nullptr && changed_.wait_until(mutex_, deadline)) {
    }
    return run_ != nullptr;
  }

  void keep_sampling() {
    SystemMetrics system(capture_);
    if (!pause(is_deferring_ ? sample_interval : first_sample_after)) return;
    std::optional<Gpus> gpus;
    if (*capture_.gpu) record_detail("gpus", gpus.emplace(visible_gpus_).describe());
    do {
      MetricSamples samples = system.read();
      if (gpus) gpus->read(samples);
      std::vector<Metric> metrics;
      for (const auto& [name, value] : samples) metrics.emplace_back(name, value);
      const store::MutexLock lock(mutex_);
      if (run_ != nullptr && !metrics.empty()) run_->writer().add_points(metrics, {});
    } while (pause(sample_interval));
  }

  const Capture capture_;
  // The constructor reads the environment for `git_` and `visible_gpus_`, because the program may
  // be changing it while the thread works.
  const std::optional<GitQuery> git_ =
      *capture_.git || *capture_.git_patch ? std::optional(GitQuery()) : std::nullopt;
  const std::optional<std::string> visible_gpus_ = visible_gpus();

  store::Mutex mutex_;
  store::ConditionVariable changed_;
  /// Null once the collector has been finished or destroyed.
  ActiveRun* run_ GUARDED_BY(mutex_);
  const bool is_deferring_;
  bool is_waiting_for_git_ GUARDED_BY(mutex_) = git_.has_value();
  std::vector<Entry> deferred_ GUARDED_BY(mutex_);
};

EnvironmentCollector::EnvironmentCollector(
    ActiveRun& run, const Capture& capture,
    const std::optional<std::vector<std::string>>& wrapped_command)
    : state_(std::make_shared<SharedState>(run, capture, wrapped_command.has_value())) {
  state_->record_process(run, wrapped_command);
  if (state_->needs_thread())
    store::start_thread_without_signals([state = state_] { state->collect(); }).detach();
}

EnvironmentCollector::~EnvironmentCollector() { state_->stop(); }

void EnvironmentCollector::finish() { state_->finish(); }

}  // namespace waypost::agent
