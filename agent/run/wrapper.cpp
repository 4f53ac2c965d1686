#include "agent/run/wrapper.hpp"

#include <algorithm>
#include <set>

#include "agent/capture/host.hpp"
#include "agent/capture/output_queue.hpp"
#include "agent/run/wrapper_attempt.hpp"
#include "store/base/check.hpp"
#include "store/base/clock.hpp"
#include "store/base/text.hpp"

namespace waypost::agent {

/// The queue's thread calls `record`, and `end` is called only after that thread has been joined,
/// so this class needs no lock. Records never change, so to move, mask or delete its output the
/// wrapper starts a new attempt and discards the old one.
class Wrapper::Impl {
 public:
  Impl(Options options, const std::vector<std::string>& command)
      : command_(command),
        options_(std::move(options)),
        channel_(prepare_channel(options_)),
        run_(start_wrapper_attempt(options_, channel_)),
        collector_(std::make_unique<EnvironmentCollector>(*run_, run_->capture(), command)) {
    // Masking the command also teaches the redactor its secrets, which the program may print long
    // before the command is recorded.
    Json description = describe_start(command);
    run_->redactor().redact_json(description);
    // Linux allows 128 KiB in one variable.
    if (*run_->capture().command && store::dump(description).size() < 64 * store::kibibyte)
      command_json_ = store::dump(description);
    channel_.create();
    if (store::Settings().flag("comet_auto_log", "disable") == true) disable();
  }

  [[nodiscard]] std::map<std::string, std::string> variables() const {
    std::map<std::string, std::string> variables{{channel_variable, channel_.folder},
                                                 {"WAYPOST_STORE", options_.store}};
    std::string& known = variables[known_fingerprints_variable];
    for (const std::string& fingerprint : run_->redactor().fingerprints()) {
      if (known.size() < 64 * store::kibibyte) known += fingerprint + ".";
    }
    variables[wrapped_command_variable] = command_json_;
    if (!options_.project.empty()) variables["COMET_PROJECT_NAME"] = options_.project;
    if (!options_.workspace.empty()) variables["COMET_WORKSPACE"] = options_.workspace;
    // Python would otherwise buffer its last lines, and a kill would lose them.
    if (records_output() && store::get_env("PYTHONUNBUFFERED").empty())
      variables["PYTHONUNBUFFERED"] = "1";
    if (options_.online == false) variables["COMET_START_ONLINE"] = "false";
    return variables;
  }

  /// The output in `batch` was read before this polls the channel, so every secret that a program
  /// announced before printing it is masked.
  void record(const OutputQueue::Batch& batch) noexcept try {
    mask_new_secrets(false);
    poll_channel();
    if (!records_output()) return;
    for (const auto& [stream, text] : batch.pieces) run_->log_console(text, stream);
    if (batch.dropped_bytes == 0) return;
    run_->notifier().warn(concat(store::format_bytes(batch.dropped_bytes),
                                 " of output were not recorded while the store did not answer"));
  } catch (const std::exception& failure) {
    run_->notifier().warn_once("run", failure.what());
  }

  /// Acts on what the programs inside have decided: an opt-out, a target, and its confirmation.
  void poll_channel() {
    if (is_adopted_) return;
    if (!target_) {
      target_ = channel_.target();
      if (!target_ && channel_.has_opted_out(run_->config().launch.rank)) {
        if (!is_disabled_) disable();
        channel_.acknowledge_opt_out();
      }
      if (!target_) return;
      collector_.reset();
      if (std::exchange(is_disabled_, false) || target_->clears_records) replace_attempt();
      if (target_->clears_records) channel_.acknowledge_clearing();
    }
    is_adopted_ = channel_.is_confirmed();
    if (is_adopted_) move_to_target();
  }

  void end(State state, const std::string& error, bool was_killed) noexcept try {
    mask_new_secrets(true);
    poll_channel();
    if (is_disabled_) {
      discard_wrapper_attempt(*run_, channel_);
      store::try_remove_tree(channel_.folder);
      return;
    }
    const bool has_joined_others = !target_ && join_other_nodes();
    const bool is_shared = has_joined_others || (!target_ && has_siblings_run());
    if (collector_ && !is_shared) collector_->finish();
    collector_.reset();
    if (!target_ && !channel_.is_key_an_argument) join(channel_.fallback());
    // The exit status of a sweep's script says nothing about the sweep's first run.
    const bool reports_state = !channel_.has_later_launches();
    run_->end(reports_state ? state : State::finished, reports_state ? error : "");
    RunConfig config = run_->config();
    config.online = config.online && !is_shared && (!target_ || target_->online);
    const AttemptPlacement self{.key = run_->placement().key,
                                .is_leader = run_->placement().is_leader && !is_shared};
    UploadSupervisor(config, self, UserNotifier({.quiet = is_adopted_ && !was_killed}))
        .finish(true);
    // A run inside has given this advice itself, unless it was killed first.
    if (state == State::failed && reports_state && self.is_leader && (!is_adopted_ || was_killed))
      UserNotifier({}).advise_after_failure(self.key, config.store);
    // The other ranks' wrappers may still need the channel. `waypost gc` removes it in time.
    if (!config.launch.is_distributed) store::try_remove_tree(channel_.folder);
  } catch (const std::exception& failure) {
    run_->notifier().warn_once("run", failure.what());
  }

 private:
  [[nodiscard]] bool records_output() const {
    return channel_.records_output && !is_disabled_ && (!target_ || target_->wants_output);
  }

  /// Whether a training run has joined the experiment without this wrapper hearing of it. With a
  /// wrapper on each node, another node's program may be the only one that logs. Its choices about
  /// capture and upload are unknown here, so this wrapper then does neither.
  [[nodiscard]] bool has_siblings_run() const {
    const store::Experiment experiment(run_->folder(), run_->placement().sample());
    const store::Attempt* const self = experiment.history().find_attempt(run_->placement().attempt);
    return self != nullptr &&
           std::ranges::any_of(experiment.attempts(), [&](const store::Attempt& other) {
             return other.role == Role::training &&
                    (other.number > self->number || other.last_seen_ms > self->start_ms);
           });
  }

  /// Moves to `target` if that experiment exists, and returns whether it does.
  bool join(const std::optional<TargetExperiment>& target) {
    if (!target || !store::is_present(target->store / target->key)) return false;
    target_ = target;
    is_adopted_ = true;
    move_to_target();
    return true;
  }

  /// Moves to the experiment that another node of this launch has announced, if there is one.
  bool join_other_nodes() {
    if (channel_.is_key_an_argument || run_->config().launch.rank == 0) return false;
    const std::optional<TargetExperiment> target = channel_.target_of_other_nodes();
    if (!target || !store::is_present(target->store / target->key)) return false;
    // An earlier launch may have had the same identity.
    const store::Experiment experiment(target->store / target->key, store::RankSample());
    return std::ranges::any_of(experiment.attempts(),
                               [&](const store::Attempt& other) {
                                 return other.role == Role::training &&
                                        other.last_seen_ms >= started_ms_;
                               }) &&
           join(target);
  }

  /// Starts a new attempt as `options_` now say, and discards the old one. The output so far is
  /// copied over, and masked again, if output is still wanted.
  void replace_attempt() {
    options_.mode = Mode::get_or_create;
    // The collector points to the old attempt, so it must be destroyed first.
    const bool was_collecting = std::exchange(collector_, nullptr) != nullptr;
    const std::shared_ptr<ActiveRun> left =
        std::exchange(run_, ActiveRun::start(options_, channel_.id()));
    if (was_collecting)
      collector_ = std::make_unique<EnvironmentCollector>(*run_, run_->capture(), command_);
    if (is_disabled_) run_->add_event(store::EventKind::disabled, Json::object());
    left->end(State::finished, "");
    if (records_output()) {
      for (const auto& [stream, text] : output_of(*left)) run_->log_output(text, stream);
    }
    discard_wrapper_attempt(*left, channel_);
  }

  /// Records only that tracking is off, unless a run starts after all.
  void disable() {
    is_disabled_ = true;
    collector_.reset();
    replace_attempt();
  }

  /// Learns the secrets that programs have announced, and replaces the attempt if its output holds
  /// one. A script often prints its arguments before it passes the API key among them to `start`.
  /// Searching the output takes longer as it grows, so until `is_last` it gets a tenth of the time.
  void mask_new_secrets(bool is_last) {
    for (const std::string& fingerprint : channel_.fingerprints_to_mask()) {
      if (!fingerprints_.insert(fingerprint).second) continue;
      run_->redactor().add_fingerprint(fingerprint);
      pending_fingerprints_.push_back(fingerprint);
    }
    const auto began = std::chrono::steady_clock::now();
    if (pending_fingerprints_.empty() || (!is_last && began < next_search_)) return;
    run_->make_records_readable();
    if (std::ranges::any_of(output_of(*run_), [this](const auto& piece) {
          return run_->redactor().redact_text(piece.second) != piece.second;
        })) {
      replace_attempt();
    }
    next_search_ = began + 10 * (std::chrono::steady_clock::now() - began);
    for (const std::string& fingerprint : std::exchange(pending_fingerprints_, {}))
      channel_.acknowledge_fingerprint(fingerprint);
  }

  /// Replaces the attempt by one in the target experiment, unless it is there with the right rank.
  void move_to_target() {
    WAYPOST_CHECK(target_.has_value());
    std::error_code absent;
    const int rank = run_->placement().rank;
    if (target_->key == channel_.key && target_->rank.value_or(rank) == rank &&
        std::filesystem::equivalent(target_->store, options_.store, absent))
      return;
    options_.store = target_->store;
    options_.key = target_->key;
    if (target_->rank) options_.rank = target_->rank;
    if (target_->has_name) options_.name.clear();
    collector_.reset();
    replace_attempt();
  }

  const std::int64_t started_ms_ = store::now_ms();
  const std::vector<std::string> command_;
  Options options_;
  const WrapperChannel channel_;
  std::shared_ptr<ActiveRun> run_;
  /// Null once a run inside has taken over the capture.
  std::unique_ptr<EnvironmentCollector> collector_;
  /// `describe_start` of the command, masked, for the run that adopts the wrapper.
  std::string command_json_;
  std::optional<TargetExperiment> target_;
  /// Every fingerprint that the redactor has been given.
  std::set<std::string> fingerprints_;
  /// The fingerprints that the recorded output has not been searched for yet.
  std::vector<std::string> pending_fingerprints_;
  /// The earliest time for that search.
  std::chrono::steady_clock::time_point next_search_;
  /// Whether the attempt is in its final experiment, which a run inside has chosen.
  bool is_adopted_ = false;
  bool is_disabled_ = false;
};

Wrapper::Wrapper(Options options, const std::vector<std::string>& command)
    : impl_(std::make_unique<Impl>(std::move(options), command)),
      variables_(impl_->variables()),
      queue_(std::make_unique<OutputQueue>(
          [this](const OutputQueue::Batch& batch) { impl_->record(batch); })) {}

Wrapper::~Wrapper() = default;

void Wrapper::log_console(std::string_view text, Stream stream) noexcept {
  queue_->push(text, stream);
}

void Wrapper::end(State state, const std::string& error, bool was_killed) noexcept {
  queue_.reset();
  impl_->end(state, error, was_killed);
}

}  // namespace waypost::agent
