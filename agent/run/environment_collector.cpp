#include "agent/run/environment_collector.hpp"

#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include "agent/capture/capture_options.hpp"
#include "agent/capture/host.hpp"
#include "agent/os/git.hpp"
#include "agent/os/system_metrics.hpp"
#include "agent/run/active_run.hpp"
#include "agent/start/wrapper_channel.hpp"
#include "store/base/cpu_info.hpp"
#include "store/base/text.hpp"
#include "store/base/threads.hpp"

namespace waypost::agent {
namespace {

/// The detail `launch`: what `waypost repro` needs. `is_wrapped` says that the run is the one of a
/// `waypost run`, whose command is then kept too.
store::Json describe_launch(const RunConfig& request, const std::vector<std::string>& command,
                            bool is_wrapped) {
  store::Json launch = describe_start(command);
  const std::string outer = store::get_env(wrapped_command_variable);
  if (!request.own_wrapper.empty()) {
    launch["wrapper"] = store::Json(launch);
  } else if (is_wrapped && !outer.empty()) {
    launch["wrapper"] = store::parse_json(outer);
  }
  launch.erase("command");  // It is among the details of the host.
  std::vector<std::string> uncaptured;
  for (const CaptureSwitch& one : capture_switches) {
    if (!*(request.capture.*one.field)) uncaptured.emplace_back(one.name);
  }
  launch.update({{"cpu", store::processor_name()},
                 {"cores", store::usable_cores()},
                 {"waypost", WAYPOST_VERSION},
                 {"is_wrapped", request.invitation.has_value()},
                 {"ordinal", request.ordinal.value_or(0)},
                 {"online", request.online},
                 {"uncaptured", uncaptured}});
  return launch;
}

constexpr std::chrono::seconds git_patience{5};
constexpr std::chrono::seconds first_sample_after{1};
constexpr std::chrono::seconds sample_interval{30};

/// An empty value means no card, unlike an unset variable.
std::optional<std::string> visible_gpus() {
  const char* const value = std::getenv("CUDA_VISIBLE_DEVICES");
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace

class EnvironmentCollector::Work {
 public:
  Work(ActiveRun& run, const Capture& capture, bool is_deferring)
      : capture_(capture), run_(&run), is_deferring_(is_deferring) {
    if (*capture.git || *capture.git_patch) git_.emplace();
    is_asking_git_ = git_.has_value();
  }

  [[nodiscard]] bool samples() const {
    return *capture_.cpu || *capture_.gpu || *capture_.disk || *capture_.network;
  }
  [[nodiscard]] bool needs_thread() const { return git_ || samples(); }

  void record_process(const std::optional<std::vector<std::string>>& wrapped_command) {
    tolerate([&] {
      store::Json host = *capture_.host ? describe_host() : store::Json::object();
      if (*capture_.command) {
        const std::vector<std::string> command =
            wrapped_command ? *wrapped_command : command_words();
        host["command"] = command;
        record_detail("launch", describe_launch(run_->request(), command,
                                                !run_->placement().start.wrapper.empty()));
      }
      record_detail("host", host);
      if (*capture_.job) record_detail("system_info", describe_job());
    });
  }

  void observe() {
    if (git_) tolerate([this] { record_git(); });
    {
      const std::scoped_lock lock(mutex_);
      is_asking_git_ = false;
    }
    changed_.notify_all();
    if (samples()) tolerate([this] { keep_sampling(); });
  }

  void finish() {
    std::unique_lock lock(mutex_);
    if (run_ == nullptr) return;
    if (!changed_.wait_for(lock, git_patience, [this] { return !is_asking_git_; })) {
      run_->messages().warn("the git state is left out: git had not answered when the run ended");
    }
    for (const Entry& entry : std::exchange(deferred_, {})) entry(*run_);
    run_ = nullptr;
    changed_.notify_all();
  }

  void stop() {
    const std::scoped_lock lock(mutex_);
    run_ = nullptr;
    changed_.notify_all();
  }

 private:
  using Entry = std::function<void(ActiveRun&)>;

  void tolerate(const std::function<void()>& task) {
    try {
      task();
    } catch (const std::exception& error) {
      const std::scoped_lock lock(mutex_);
      if (run_ != nullptr) run_->messages().warn(store::concat("not captured: ", error.what()));
    }
  }

  void record(Entry entry) {
    const std::scoped_lock lock(mutex_);
    if (is_deferring_) {
      deferred_.push_back(std::move(entry));
    } else if (run_ != nullptr) {
      entry(*run_);
    }
  }

  void record_detail(std::string topic, store::Json value) {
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

  /// Returns false if the run has ended meanwhile.
  bool pause(std::chrono::seconds length) {
    std::unique_lock lock(mutex_);
    return !changed_.wait_for(lock, length, [this] { return run_ == nullptr; });
  }

  void keep_sampling() {
    SystemMetrics system(capture_);
    if (!pause(is_deferring_ ? sample_interval : first_sample_after)) return;
    std::optional<Gpus> gpus;
    if (*capture_.gpu) record_detail("gpus", gpus.emplace(visible_gpus_).describe());
    do {
      MetricSamples readings = system.read();
      if (gpus) gpus->read(readings);
      std::vector<Metric> metrics;
      for (const auto& [name, value] : readings) metrics.emplace_back(name, value);
      const std::scoped_lock lock(mutex_);
      if (run_ != nullptr && !metrics.empty()) run_->writer().add_points(metrics, {});
    } while (pause(sample_interval));
  }

  const Capture capture_;
  // Both are made here, since the program may be changing its environment while the thread works.
  std::optional<GitQuery> git_;
  const std::optional<std::string> visible_gpus_ = visible_gpus();

  std::mutex mutex_;
  std::condition_variable changed_;
  /// Null once it has ended.
  ActiveRun* run_;
  const bool is_deferring_;
  bool is_asking_git_ = false;
  std::vector<Entry> deferred_;
};

EnvironmentCollector::EnvironmentCollector(
    ActiveRun& run, const Capture& capture,
    const std::optional<std::vector<std::string>>& wrapped_command)
    : work_(std::make_shared<Work>(run, capture, wrapped_command.has_value())) {
  work_->record_process(wrapped_command);
  if (work_->needs_thread())
    store::start_thread_without_signals([work = work_] { work->observe(); }).detach();
}

EnvironmentCollector::~EnvironmentCollector() { work_->stop(); }

void EnvironmentCollector::finish() { work_->finish(); }

}  // namespace waypost::agent
