#include "agent/run/wrapper.hpp"

#include <algorithm>
#include <set>
#include <thread>

#include "agent/capture/host.hpp"
#include "agent/capture/output_queue.hpp"
#include "agent/run/active_run.hpp"
#include "agent/start/keyless_start.hpp"
#include "store/base/clock.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/gc/maintenance.hpp"

namespace waypost::agent {
namespace {

/// Settles the key and the mode in `options`.
WrapperChannel prepare_invitation(Options& options) {
  const store::Settings settings;
  const bool is_key_an_argument = !options.key.empty();
  if (!is_key_an_argument) options.key = settings.get("comet", "experiment_key");
  // A mode from the settings is meant for the program, which may bring its key.
  if (!options.mode) options.remote = true;
  if (!options.mode && options.key.empty()) options.mode = Mode::get_or_create;
  const RunConfig request(options, settings, "unsettled");
  // A repetition may have put another in its place.
  if (!options.key.empty()) options.key = request.key;
  std::string id = store::random_hex(32);
  bool is_requeued = false;
  if (options.key.empty()) {
    request.store.create();
    options.key = request.mode == Mode::create
                      ? store::random_hex(32)
                      : key_for_keyless_start(request.store, request.launch, request.project,
                                              request.name, store::random_hex(32));
    is_requeued = request.launch.job.restart > 0 && request.store.has(options.key);
    // Where each rank has a wrapper, they share the key, and so this too.
    id = store::content_hash(store::concat(options.key, " ", request.launch.job.restart));
  }
  const bool has_default_store = options.store.empty() && !is_store_named();
  options.store = request.store.root();
  const Capture& capture = request.capture;
  return {.folder = request.store.root() / store::joins_folder / id,
          .key = options.key,
          .is_key_an_argument = is_key_an_argument,
          .is_requeued = is_requeued,
          .has_default_store = has_default_store,
          .records_output = *capture.output,
          .records_system = *capture.cpu || *capture.gpu || *capture.disk || *capture.network,
          .wraps_one_rank = request.launch.is_distributed && !request.launch.is_task,
          .siblings =
              request.launch.is_task && request.launch.size != 1 ? request.launch.identity : ""};
}

Options as_wrapper(Options options) {
  options.role = Role::evaluator;
  options.quiet = true;  // Its key may yet change.
  return options;
}

/// Says, while it lives, that a wrapper is opening or deleting the experiment that those of a
/// launch share. Each side raises its flag before it looks for the other's, so at least one sees
/// the other.
class Intent {
 public:
  Intent(const WrapperChannel& invitation, std::string_view what) : meeting_(invitation.folder) {
    if (!invitation.wraps_one_rank) return;
    flag_ = meeting_ / what / store::random_hex(8);
    store::make_folders(flag_);
  }
  ~Intent() {
    if (!flag_.empty()) store::try_remove_tree(flag_);
  }
  Intent(const Intent&) = delete;
  Intent& operator=(const Intent&) = delete;

  [[nodiscard]] bool is_anyone(std::string_view what) const {
    return store::is_present(meeting_ / what) && !store::list_folder(meeting_ / what).empty();
  }

 private:
  store::Path meeting_;
  store::Path flag_;
};

std::shared_ptr<ActiveRun> start_beside_siblings(const Options& options,
                                                 const WrapperChannel& invitation) {
  if (!invitation.wraps_one_rank) return ActiveRun::start(options, invitation.id());
  invitation.write_atomically();
  const Intent intent(invitation, "opening");
  // A wrapper that was killed leaves its flag behind, so the wait has a limit.
  for (int tries = 0; tries < 200 && intent.is_anyone("deleting"); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  std::shared_ptr<ActiveRun> run = ActiveRun::start(options, invitation.id());
  run->make_records_readable();
  return run;
}

}  // namespace

class Wrapper::Impl {
 public:
  Impl(Options options, const std::vector<std::string>& command)
      : command_(command),
        options_(as_wrapper(std::move(options))),
        invitation_(prepare_invitation(options_)),
        run_(start_beside_siblings(options_, invitation_)),
        observer_(std::make_unique<EnvironmentCollector>(*run_, run_->capture(), command)) {
    // This also learns an argument that the program may print long before the command is recorded.
    store::Json outermost = describe_start(command);
    run_->redactor().redact_json(outermost);
    // Linux takes 128 KiB in a variable.
    if (*run_->capture().command && store::dump(outermost).size() < 64 * store::kibibyte)
      outermost_ = store::dump(outermost);
    invitation_.write_atomically();
    if (store::Settings().flag("comet_auto_log", "disable") == true) disable();
  }

  [[nodiscard]] std::map<std::string, std::string> variables() const {
    std::map<std::string, std::string> variables{{invitation_variable, invitation_.folder},
                                                 {"WAYPOST_STORE", options_.store}};
    std::string& known = variables[known_prints_variable];
    for (const std::string& fingerprint : run_->redactor().fingerprints()) {
      if (known.size() < 64 * store::kibibyte) known += fingerprint + ".";
    }
    variables[wrapped_command_variable] = outermost_;
    if (!options_.project.empty()) variables["COMET_PROJECT_NAME"] = options_.project;
    if (!options_.workspace.empty()) variables["COMET_WORKSPACE"] = options_.workspace;
    // Or Python would hold back its last lines, and a kill would lose them.
    if (records_output() && store::get_env("PYTHONUNBUFFERED").empty())
      variables["PYTHONUNBUFFERED"] = "1";
    if (options_.online == false) variables["COMET_START_ONLINE"] = "false";
    return variables;
  }

  template <typename Work>
  void guarded(Work work) noexcept {
    try {
      work(*this);
    } catch (const std::exception& error) {
      run_->messages().warn_once("run", error.what());
    }
  }

  /// The output was read before this looks at the meeting, so no key in it is missed.
  void record(const OutputQueue::Batch& batch) {
    mask_new_secrets(false);
    follow();
    if (!records_output()) return;
    for (const auto& [stream, text] : batch.pieces) run_->log_console(text, stream);
    if (batch.dropped_bytes == 0) return;
    run_->messages().warn(
        store::concat(store::format_bytes(batch.dropped_bytes),
                      " of output were not recorded while the store did not answer"));
  }

  void follow() {
    if (is_adopted_) return;
    if (!home_) {
      home_ = invitation_.home();
      if (!home_ && invitation_.has_opted_out(run_->request().launch.rank)) {
        if (!is_disabled_) disable();
        invitation_.acknowledge_opt_out();
      }
      if (!home_) return;
      observer_.reset();
      if (std::exchange(is_disabled_, false) || home_->clears_records) start_again();
      if (home_->clears_records) invitation_.acknowledge_clearing();
    }
    is_adopted_ = invitation_.is_confirmed();
    if (is_adopted_) move_home();
  }

  void end(State state, const std::string& error, bool was_killed) {
    mask_new_secrets(true);
    follow();
    if (is_disabled_) {
      discard(*run_);
      store::try_remove_tree(invitation_.folder);
      return;
    }
    const bool has_joined_others = !home_ && join_other_nodes();
    const bool is_shared = has_joined_others || (!home_ && has_siblings_run());
    if (observer_ && !is_shared) observer_->finish();
    observer_.reset();
    if (!home_ && !invitation_.is_key_an_argument) join(invitation_.visited());
    // How a sweep's script ends says nothing about its first run.
    const bool is_heard = !invitation_.has_later_launches();
    run_->end(is_heard ? state : State::finished, is_heard ? error : "");
    RunConfig request = run_->request();
    request.online = request.online && !is_shared && (!home_ || home_->online);
    const AttemptPlacement self{.key = run_->placement().key,
                                .is_leader = run_->placement().is_leader && !is_shared};
    UploadSupervisor(request, self, UserNotifier({.quiet = is_adopted_ && !was_killed}))
        .finish(true);
    // A run inside has said so itself, unless it had no time to.
    if (state == State::failed && is_heard && self.is_leader && (!is_adopted_ || was_killed))
      UserNotifier({}).advise_after_failure(self.key, request.store);
    // The other ranks' wrappers may still need it, and `gc` clears it in time.
    if (!request.launch.is_distributed) store::try_remove_tree(invitation_.folder);
  }

 private:
  [[nodiscard]] bool records_output() const {
    return invitation_.records_output && !is_disabled_ && (!home_ || home_->wants_output);
  }

  /// Under a launcher with a wrapper on each node, another's program may be the only one to log.
  /// Its choices about capture and upload are unknown here.
  [[nodiscard]] bool has_siblings_run() const {
    const store::Experiment experiment(run_->folder());
    const store::Attempt* const self = experiment.history().find_attempt(run_->placement().attempt);
    return self != nullptr &&
           std::ranges::any_of(experiment.attempts(), [&](const store::Attempt& other) {
             return other.role == Role::training &&
                    (other.number > self->number || other.last_seen_ms > self->start_ms);
           });
  }

  bool join(const std::optional<TargetExperiment>& home) {
    if (!home || !store::is_present(home->store / home->key)) return false;
    home_ = home;
    is_adopted_ = true;
    move_home();
    return true;
  }

  bool join_other_nodes() {
    if (invitation_.is_key_an_argument || run_->request().launch.rank == 0) return false;
    const std::optional<TargetExperiment> home = invitation_.home_of_other_nodes();
    if (!home || !store::is_present(home->store / home->key)) return false;
    // An earlier launch may have had the same identity.
    const store::Experiment experiment(home->store / home->key);
    return std::ranges::any_of(experiment.attempts(),
                               [&](const store::Attempt& other) {
                                 return other.role == Role::training &&
                                        other.last_seen_ms >= started_ms_;
                               }) &&
           join(home);
  }

  static std::vector<std::pair<Stream, std::string>> output_of(const ActiveRun& run) {
    const store::Experiment experiment(run.folder());
    std::vector<std::pair<Stream, std::string>> pieces;
    for (const store::HistoryEvent& event : experiment.history().events) {
      if (event.kind != store::EventKind::output ||
          experiment.attempts()[event.attempt].id != run.placement().attempt)
        continue;
      pieces.emplace_back(event.body.at("stderr") == true ? Stream::err : Stream::out,
                          experiment.data_of(event));
    }
    return pieces;
  }

  /// Ends the attempt and deletes its records, and its experiment too if that has nothing else.
  void discard(ActiveRun& run) const {
    run.end(State::finished, "");
    const Intent intent(invitation_, "deleting");
    const bool is_awaited = intent.is_anyone("opening");
    const store::Experiment experiment(run.folder());
    if (!is_awaited &&
        std::ranges::all_of(experiment.attempts(), [&](const store::Attempt& attempt) {
          return attempt.start.is_wrapper && attempt.start.wrapper == invitation_.id() &&
                 attempt.is_terminated;
        })) {
      store::plan_deletion(experiment, false).run();
      return;
    }
    for (const std::string& name : store::list_folder(run.folder())) {
      if (store::owner_of(name) == run.placement().attempt) store::remove_tree(run.folder() / name);
    }
  }

  /// Goes on in a new attempt where `options_` say, and discards the old one. The output so far
  /// comes along, masked anew, if output is still wanted.
  void start_again() {
    options_.mode = Mode::get_or_create;
    // It reports to the old attempt, so it must go first.
    const bool was_observing = std::exchange(observer_, nullptr) != nullptr;
    const std::shared_ptr<ActiveRun> left =
        std::exchange(run_, ActiveRun::start(options_, invitation_.id()));
    if (was_observing)
      observer_ = std::make_unique<EnvironmentCollector>(*run_, run_->capture(), command_);
    if (is_disabled_) run_->add_event(store::EventKind::disabled, store::Json::object());
    left->end(State::finished, "");
    if (records_output()) {
      for (const auto& [stream, text] : output_of(*left)) run_->log_output(text, stream);
    }
    discard(*left);
  }

  /// Until a run starts after all, it records nothing but that tracking is off.
  void disable() {
    is_disabled_ = true;
    observer_.reset();
    start_again();
  }

  /// A script often prints its arguments before it passes the key among them to `start`. Reading
  /// the output again takes longer as it grows, so that gets a tenth of the time until the end.
  void mask_new_secrets(bool is_last) {
    for (const std::string& fingerprint : invitation_.fingerprints_to_mask()) {
      if (!fingerprints_.insert(fingerprint).second) continue;
      run_->redactor().add_fingerprint(fingerprint);
      unsought_.push_back(fingerprint);
    }
    const auto began = std::chrono::steady_clock::now();
    if (unsought_.empty() || (!is_last && began < next_search_)) return;
    run_->make_records_readable();
    if (std::ranges::any_of(output_of(*run_), [this](const auto& piece) {
          return run_->redactor().redact_text(piece.second) != piece.second;
        })) {
      start_again();
    }
    next_search_ = began + 10 * (std::chrono::steady_clock::now() - began);
    for (const std::string& fingerprint : std::exchange(unsought_, {}))
      invitation_.acknowledge_fingerprint(fingerprint);
  }

  void move_home() {
    std::error_code absent;
    const int rank = run_->placement().rank;
    if (home_->key == invitation_.key && home_->rank.value_or(rank) == rank &&
        std::filesystem::equivalent(home_->store, options_.store, absent))
      return;
    options_.store = home_->store;
    options_.key = home_->key;
    if (home_->rank) options_.rank = home_->rank;
    if (home_->has_name) options_.name.clear();
    observer_.reset();
    start_again();
  }

  const std::int64_t started_ms_ = store::now_ms();
  const std::vector<std::string> command_;
  Options options_;
  const WrapperChannel invitation_;
  std::shared_ptr<ActiveRun> run_;
  /// Until a run inside takes over.
  std::unique_ptr<EnvironmentCollector> observer_;
  /// What `describe_start` says of its command, for the run that adopts it.
  std::string outermost_;
  std::optional<TargetExperiment> home_;
  std::set<std::string> fingerprints_;
  /// Those that have not been sought in the output so far, and when that may next be done.
  std::vector<std::string> unsought_;
  std::chrono::steady_clock::time_point next_search_;
  bool is_adopted_ = false;
  bool is_disabled_ = false;
};

Wrapper::Wrapper(Options options, const std::vector<std::string>& command)
    : impl_(std::make_unique<Impl>(std::move(options), command)),
      variables_(impl_->variables()),
      queue_(std::make_unique<OutputQueue>([this](const OutputQueue::Batch& batch) {
        impl_->guarded([&](Impl& impl) { impl.record(batch); });
      })) {}

Wrapper::~Wrapper() = default;

void Wrapper::log_console(std::string_view text, Stream stream) noexcept {
  queue_->push(text, stream);
}

void Wrapper::end(State state, const std::string& error, bool was_killed) noexcept {
  queue_.reset();
  impl_->guarded([&](Impl& impl) { impl.end(state, error, was_killed); });
}

}  // namespace waypost::agent
