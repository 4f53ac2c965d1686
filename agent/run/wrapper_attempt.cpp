#include "agent/run/wrapper_attempt.hpp"

#include <algorithm>
#include <thread>

#include "agent/capture/capture_options.hpp"
#include "agent/start/keyless_start.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/gc/maintenance.hpp"

namespace waypost::agent {
namespace {

/// A flag in the channel's folder that says, while the object lives, that a wrapper is opening or
/// deleting the shared experiment. Each side raises its own flag before it checks for the other's,
/// so at least one of them sees the other.
class IntentFlag {
 public:
  IntentFlag(const WrapperChannel& channel, std::string_view what)
      : channel_folder_(channel.folder) {
    if (!channel.wraps_one_rank) return;
    flag_ = channel_folder_ / what / store::random_hex(8);
    store::make_folders(flag_);
  }
  ~IntentFlag() {
    if (!flag_.empty()) store::try_remove_tree(flag_);
  }
  IntentFlag(const IntentFlag&) = delete;
  IntentFlag& operator=(const IntentFlag&) = delete;

  [[nodiscard]] bool is_raised(std::string_view what) const {
    return !store::list_folder(channel_folder_ / what).empty();
  }

 private:
  Path channel_folder_;
  Path flag_;
};

}  // namespace

WrapperChannel prepare_channel(Options& options) {
  options.role = Role::evaluator;
  // The key may still change, so the line that announces it would mislead.
  options.quiet = true;
  const store::Settings settings;
  const bool is_key_an_argument = !options.key.empty();
  if (!is_key_an_argument) options.key = settings.get("comet", "experiment_key");
  // A mode from the settings is meant for the program, which may bring its key.
  if (!options.mode) options.remote = true;
  if (!options.mode && options.key.empty()) options.mode = Mode::get_or_create;
  const RunConfig config(options, settings, "unsettled");
  // `waypost repro` may have replaced the key.
  if (!options.key.empty()) options.key = config.key;
  std::string id = store::random_hex(32);
  bool is_requeued = false;
  if (options.key.empty()) {
    config.store.create();
    options.key = config.mode == Mode::create
                      ? store::random_hex(32)
                      : key_for_keyless_start(config.store, config.launch, config.project,
                                              config.name, store::random_hex(32));
    is_requeued = config.launch.job.restart > 0 && config.store.has(options.key);
    // Where each rank has a wrapper, they share the key, and so they share the channel too.
    id = store::content_hash(concat(options.key, " ", config.launch.job.restart));
  }
  const bool has_default_store = options.store.empty() && !is_store_named();
  options.store = config.store.root();
  return {
      .folder = config.store.root() / store::joins_folder / id,
      .key = options.key,
      .is_key_an_argument = is_key_an_argument,
      .is_requeued = is_requeued,
      .has_default_store = has_default_store,
      .records_output = *config.capture.output,
      .records_system = wants_system_metrics(config.capture),
      .wraps_one_rank = config.launch.is_distributed && !config.launch.is_task,
      .siblings = config.launch.is_task && config.launch.size != 1 ? config.launch.identity : ""};
}

std::shared_ptr<ActiveRun> start_wrapper_attempt(const Options& options,
                                                 const WrapperChannel& channel) {
  if (!channel.wraps_one_rank) return ActiveRun::start(options, channel.id());
  channel.create();
  const IntentFlag intent(channel, "opening");
  // A wrapper that was killed leaves its flag behind, so the wait has a limit.
  for (int tries = 0; tries < 200 && intent.is_raised("deleting"); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  std::shared_ptr<ActiveRun> run = ActiveRun::start(options, channel.id());
  run->make_records_readable();
  return run;
}

std::vector<std::pair<Stream, std::string>> output_of(const ActiveRun& run) {
  const store::Experiment experiment(run.folder(), run.placement().sample());
  store::RecordRanges others = experiment.records();
  others.erase(run.placement().attempt);
  std::vector<std::pair<Stream, std::string>> pieces;
  const auto add = [&](const store::HistoryEvent& event) {
    pieces.emplace_back(
        store::OutputEvent::decode(event.body()).is_stderr ? Stream::err : Stream::out,
        experiment.data_of(event));
  };
  experiment.for_each_event(store::EventGroup::output, add, others);
  return pieces;
}

void discard_wrapper_attempt(ActiveRun& run, const WrapperChannel& channel) {
  run.end(State::finished, "");
  const IntentFlag intent(channel, "deleting");
  const bool is_awaited = intent.is_raised("opening");
  const store::Experiment experiment(run.folder());
  if (!is_awaited && std::ranges::all_of(experiment.attempts(), [&](const store::Attempt& attempt) {
        return attempt.start.is_wrapper && attempt.start.wrapper == channel.id() &&
               attempt.is_terminated;
      })) {
    store::plan_deletion(experiment, false).run();
    return;
  }
  for (const std::string& name : store::list_folder(run.folder())) {
    if (store::owner_of(name) == run.placement().attempt) store::remove_tree(run.folder() / name);
  }
}

}  // namespace waypost::agent
