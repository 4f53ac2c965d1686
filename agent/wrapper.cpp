#include "agent/wrapper.hpp"

#include <algorithm>
#include <mutex>

#include "agent/active_run.hpp"
#include "agent/joining.hpp"
#include "store/maintenance.hpp"
#include "store/naming.hpp"
#include "store/text.hpp"

namespace waypost::agent {
namespace {

/// Settles the key and the mode in `options`.
Invitation prepare_invitation(Options& options) {
  const store::Settings settings;
  const bool is_key_an_argument = !options.key.empty();
  if (!is_key_an_argument) options.key = settings.get("comet", "experiment_key");
  // A mode from the settings is meant for the program, which may bring its key.
  if (!options.mode) options.remote = true;
  if (!options.mode && options.key.empty()) options.mode = Mode::get_or_create;
  const Request request(options, settings, "unsettled");
  std::string id = store::random_hex(32);
  bool is_requeued = false;
  if (options.key.empty()) {
    request.store.create();
    options.key = request.mode == Mode::create
                      ? store::random_hex(32)
                      : key_for_keyless_start(request.store, request.launch, request.project);
    is_requeued = request.launch.slurm_restart > 0 && request.store.has(options.key);
    // Where each rank has a wrapper, they share the key, and so this too.
    id = store::content_hash(store::concat(options.key, " ", request.launch.slurm_restart));
  }
  options.store = request.store.root();
  return {.folder = request.store.root() / store::joins_folder / id,
          .key = options.key,
          .is_key_an_argument = is_key_an_argument,
          .is_requeued = is_requeued};
}

Options as_wrapper(Options options) {
  options.role = Role::evaluator;
  options.quiet = true;  // Its key may yet change.
  return options;
}

}  // namespace

class Wrapper::Impl {
 public:
  Impl(Options options, const std::vector<std::string>& command)
      : options_(as_wrapper(std::move(options))),
        invitation_(prepare_invitation(options_)),
        run_(ActiveRun::start(options_, invitation_.id())),
        observer_(std::make_unique<Observer>(*run_, run_->capture(), command)),
        records_output_(*run_->request().capture.output) {
    invitation_.publish();
  }

  [[nodiscard]] std::map<std::string, std::string> variables() const {
    std::map<std::string, std::string> variables{{invitation_variable, invitation_.folder},
                                                 {"WAYPOST_STORE", options_.store}};
    if (!options_.project.empty()) variables["COMET_PROJECT_NAME"] = options_.project;
    if (!options_.workspace.empty()) variables["COMET_WORKSPACE"] = options_.workspace;
    if (options_.online == false) variables["COMET_START_ONLINE"] = "false";
    return variables;
  }

  template <typename Work>
  void guarded(Work work) noexcept {
    const std::scoped_lock lock(mutex_);
    try {
      work(*this);
    } catch (const std::exception& error) {
      run_->messages().warn_once("run", error.what());
    }
  }

  void log_console(std::string_view text, Stream stream) {
    // A run that has just started may be about to print what only it can mask.
    follow();
    if (records_output_) run_->log_console(text, stream);
  }

  void follow() {
    if (is_adopted_) return;
    if (!home_) home_ = invitation_.home();
    if (!home_) return;
    observer_.reset();
    records_output_ = records_output_ && home_->wants_output;
    is_adopted_ = invitation_.is_confirmed();
    if (!is_adopted_) return;
    std::error_code absent;
    if (home_->key != invitation_.key ||
        !std::filesystem::equivalent(home_->store, options_.store, absent))
      move();
  }

  void end(State state, const std::string& error, bool was_killed) {
    follow();
    records_output_ = false;
    if (observer_) observer_->finish();
    // How a sweep's script ends says nothing about its first run.
    const bool is_heard = !invitation_.has_later_launches();
    run_->end(is_heard ? state : State::finished, is_heard ? error : "");
    Request request = run_->request();
    request.online = request.online && (!home_ || home_->online);
    const Admission self{.key = run_->admission().key, .is_leader = run_->admission().rank == 0};
    Online(request, self, Messages({.quiet = is_adopted_ && !was_killed})).finish(true);
    // The other ranks' wrappers may still need it, and `gc` clears it in time.
    if (!request.launch.is_distributed) store::try_remove_tree(invitation_.folder);
  }

 private:
  void move() {
    Options there = options_;
    there.store = home_->store;
    there.key = home_->key;
    there.mode = Mode::get_or_create;
    if (home_->has_name) there.name.clear();
    const std::shared_ptr<ActiveRun> left =
        std::exchange(run_, ActiveRun::start(there, invitation_.id()));
    left->end(State::finished, "");
    const store::Experiment experiment(left->folder());
    for (const store::HistoryEvent& event : experiment.history().events) {
      const bool is_own = experiment.attempts()[event.attempt].id == left->admission().attempt;
      if (!is_own || event.kind != "output" || !records_output_) continue;
      run_->log_output(experiment.data_of(event),
                       event.body.at("stderr") == true ? Stream::err : Stream::out);
    }
    if (std::ranges::all_of(experiment.attempts(), [&](const store::Attempt& attempt) {
          return attempt.start.is_wrapper && attempt.start.wrapper == invitation_.id() &&
                 attempt.is_over;
        })) {
      store::deletion_chore(experiment, false).run();
    }
  }

  Options options_;
  const Invitation invitation_;
  std::mutex mutex_;
  std::shared_ptr<ActiveRun> run_;
  /// Until a run inside takes over.
  std::unique_ptr<Observer> observer_;
  std::optional<Home> home_;
  bool is_adopted_ = false;
  bool records_output_;
};

Wrapper::Wrapper(Options options, const std::vector<std::string>& command)
    : impl_(std::make_unique<Impl>(std::move(options), command)) {}

Wrapper::~Wrapper() = default;

std::map<std::string, std::string> Wrapper::variables() const { return impl_->variables(); }

void Wrapper::log_console(std::string_view text, Stream stream) noexcept {
  impl_->guarded([&](Impl& impl) { impl.log_console(text, stream); });
}

void Wrapper::follow() noexcept {
  impl_->guarded([](Impl& impl) { impl.follow(); });
}

void Wrapper::end(State state, const std::string& error, bool was_killed) noexcept {
  impl_->guarded([&](Impl& impl) { impl.end(state, error, was_killed); });
}

}  // namespace waypost::agent
