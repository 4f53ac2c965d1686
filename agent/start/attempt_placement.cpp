// A start goes through `choose_key`, `agree_with_wrapper`, `create_or_open` and `place_in_launch`.
//
//   The process            Its key, if it gives none           Its rank
//   alone                  a new one                           0
//   a distributed rank     the one that the ranks agree on     the launcher's
//   a requeued job         that of its one resumable run       as before
//   a task of a sweep      a new one                           0, unless it shares task 0's key
//   inside a wrapper       the wrapper's, in the first launch  the launcher's
//   a helper of a run      that run's                          that run's
#include "agent/start/attempt_placement.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "agent/launch/membership.hpp"
#include "agent/os/uploader_process.hpp"
#include "agent/start/keyless_start.hpp"
#include "store/base/clock.hpp"
#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"

namespace waypost::agent {
namespace {

constexpr std::chrono::seconds lookup_timeout{11};

/// For mode `get` with a key that the store lacks: throws `not_found` unless the server has the
/// key. This is the only place where a start waits for the network.
void require_on_server(const RunConfig& config) {
  const std::string server = name_of(config.server);
  const char* const article = config.server == store::ServerKind::comet ? "an " : "";
  std::string reason = config.online ? concat(server, " cannot be asked without ", article,
                                              config.missing_for_upload())
                                     : "an offline run cannot look for it on " + server;
  bool is_absent = false;
  if (config.uploads()) {
    const auto result =
        UploaderProcess({"--look-up", config.key}, config.api_key).finish(lookup_timeout);
    if (std::ranges::count(result.lines, "found") > 0) return;
    is_absent = std::ranges::count(result.lines, "absent") > 0;
    reason =
        result.timed_out || result.lines.empty() ? server + " did not answer" : result.lines.back();
  }
  throw Error(
      ErrorKind::not_found,
      concat("experiment ", config.key, " is not in the store ", config.store.root(), ", and ",
             is_absent ? server + " does not have it either" : reason,
             "; check the key and the store",
             is_absent ? ""
                       : " or, if it lives only on " + server + ", set remote (WAYPOST_REMOTE=1)"));
}

/// An experiment, and the rank that this process has in it.
struct Choice {
  std::string key;
  int rank = 0;
  /// The ranks of a distributed launch have agreed on the key.
  bool is_agreed = false;
  /// The id of the wrapper whose experiment it is.
  std::string wrapper{};
  /// Whether the key came from the wrapper, which has already applied its own mode to it.
  bool has_wrappers_key = false;
  bool is_output_wrapped = false;
  bool is_output_copy = false;
};

/// Whether the existing experiment was created by this process's own launch, job, wrapper or
/// parent. Mode `create` accepts such an experiment.
bool is_own_creation(const RunConfig& config, const store::AttemptStart& mine, int rank,
                     const store::Experiment& experiment) {
  const store::AttemptStart& creator = experiment.creation().creator;
  const bool is_same_launch =
      !mine.launch_identity.empty() && mine.launch_identity == creator.launch_identity &&
      rank != experiment.creation().creator_rank &&
      std::ranges::none_of(experiment.attempts(), [&](const store::Attempt& other) {
        return other.role == Role::training && !other.start.logs_for_parent && other.rank == rank &&
               other.start.launch_identity == mine.launch_identity;
      });
  const Job& job = config.launch.job;
  // Format 1 recorded the job's id where format 2 records its name.
  const bool is_requeue = !job.id.empty() && job.restart > creator.slurm_restart &&
                          (creator.slurm_job == job.name || creator.slurm_job == job.id);
  const bool is_wrappers = creator.is_wrapper && !mine.is_wrapper && !mine.wrapper.empty();
  return is_same_launch || is_requeue || is_wrappers || store::is_ancestor(creator.process) ||
         std::ranges::any_of(experiment.attempts(), [](const store::Attempt& attempt) {
           return !attempt.is_terminated && !attempt.start.is_wrapper &&
                  store::is_ancestor(attempt.start.process);
         });
}

/// Returns the rank of a process that has `key`. A task may turn out to be one run of a sweep.
int rank_with_key(const RunConfig& config, const std::string& key, int ordinal) {
  const LaunchInfo& launch = config.launch;
  const bool may_be_sweep = launch.is_task && !launch.is_distributed && config.ordinal;
  return may_be_sweep ? rank_of_task(config.store, launch, key, ordinal) : launch.rank;
}

Choice choose_key(const RunConfig& config) {
  const LaunchInfo& launch = config.launch;
  if (!config.key.empty())
    return {.key = config.key,
            .rank = rank_with_key(config, config.key, config.ordinal.value_or(0))};
  if (!config.joins || config.mode == Mode::create || config.role != Role::training)
    return {.key = store::random_hex(32)};
  // Each node may have a wrapper of its own. The rank that comes first offers its wrapper's key.
  const std::optional<WrapperChannel>& channel = config.channel;
  const bool offers_key = launch.is_distributed && channel && !channel->is_key_an_argument &&
                          !channel->has_first_launch();
  return {.key = key_for_keyless_start(config.store, launch, config.project, config.name,
                                       offers_key ? channel->key : store::random_hex(32)),
          // A task of a sweep has an experiment to itself, and so is its rank 0.
          .rank = launch.is_distributed ? launch.rank : 0,
          .is_agreed = launch.is_distributed};
}

/// Describes this run's experiment and choices to the wrapper.
TargetExperiment propose_target(const RunConfig& config, const WrapperChannel& channel,
                                const std::string& key) {
  const bool is_training = config.role == Role::training;
  const Capture& capture = config.capture;
  const bool wants_system = *capture.cpu && *capture.gpu && *capture.disk && *capture.network;
  return {.store = config.store.root(),
          .key = key,
          .online = config.online,
          .has_name = !config.name.empty(),
          .wants_output = *capture.output || !is_training,
          .clears_records = is_training && ((channel.records_output && !*capture.output) ||
                                            (channel.records_system && !wants_system))};
}

/// Reconciles `choice` with the `waypost run` around this process. The first launch either takes
/// the wrapper's key or has the wrapper move to its own. Later launches, as in a sweep, keep
/// `choice`.
Choice agree_with_wrapper(const RunConfig& config, const WrapperChannel& channel, Choice choice) {
  const LaunchInfo& launch = config.launch;
  const bool is_training = config.role == Role::training;
  if (is_training && !channel.is_first_launch(choice.key, config.key.empty(), launch))
    return choice;
  const bool takes_key =
      config.key.empty() && (config.mode != Mode::create || !channel.is_requeued);
  const bool keeps_key = !takes_key || (choice.is_agreed && !channel.is_key_an_argument);
  TargetExperiment proposed = propose_target(config, channel, keeps_key ? choice.key : channel.key);
  if (!is_training && proposed.key != channel.key) {
    channel.offer_fallback(proposed);
    return choice;
  }
  const bool is_worker = is_training && launch.is_distributed && !launch.is_task;
  if (is_worker && !channel.siblings.empty()) {
    if (!launch.is_on_one_node) channel.announce_to_other_nodes(proposed);
    proposed.rank = std::max(0, launch.rank - launch.local_rank);
  }
  const TargetExperiment target = channel.agree_on_target(proposed);
  // The wait comes before this run exists. Until then no uploader sends the experiment, since it
  // holds only a wrapper, so what is being cleared cannot leave.
  if (target.clears_records) channel.wait_until_cleared();
  if (takes_key) choice.key = target.key;
  if (takes_key && (channel.is_key_an_argument || (channel.is_requeued && launch.is_distributed))) {
    choice.rank = rank_with_key(config, choice.key, 0);
  }
  if (target.key != choice.key) return choice;
  choice.wrapper = channel.id();
  choice.has_wrappers_key = takes_key;
  // A wrapper cannot tell its workers' lines apart, so the other ranks keep their own as well.
  const bool is_other_rank =
      is_worker && !channel.wraps_one_rank && choice.rank != target.rank.value_or(0);
  if (!target.wants_output) return choice;
  choice.is_output_wrapped = !is_other_rank;
  choice.is_output_copy = is_other_rank;
  return choice;
}

struct OpenedExperiment {
  bool is_creator = false;
  std::optional<store::Experiment> found{};
};

/// Creates the experiment, or opens it if it exists or another process creates it first.
OpenedExperiment create_or_open(const RunConfig& config, const Choice& choice,
                                const store::AttemptStart& start) {
  const Mode mode = choice.has_wrappers_key ? Mode::get_or_create : config.mode;
  const Path folder = config.store.folder_of(choice.key);
  if (!config.store.has(choice.key)) {
    const store::CreationRecord creation{
        .created_ms = store::now_ms(), .mode = mode, .creator = start, .creator_rank = choice.rank};
    if (store::claim_folder(folder, store::experiment_document, to_json(creation)).won)
      return {.is_creator = true};
  }
  if (config.role != Role::training && mode != Mode::create) {
    store::refuse_newer_experiment(folder);
    return {};
  }
  OpenedExperiment opened;
  const store::Experiment& found = opened.found.emplace(
      folder, store::RankSample{choice.rank, config.launched_by}, store::Values::left_out);
  if (mode == Mode::create && !is_own_creation(config, start, choice.rank, found)) {
    throw Error(ErrorKind::exists,
                concat("experiment ", choice.key, " is already in ", config.store.root(),
                       "; use mode get_or_create to resume it, or another key"));
  }
  return opened;
}

std::string attempt_id_after(const store::Experiment& found, Role role, int rank) {
  return store::new_attempt_id(
      {.number = found.segments().highest_number() + 1, .role = role, .rank = rank});
}

/// Places a process that logs on behalf of another attempt, whose launch and rank it takes.
AttemptPlacement place_helper(const RunConfig& config) {
  const store::Experiment experiment(config.store.folder_of(config.key),
                                     store::RankSample{.attempt = config.on_behalf_of});
  const store::Attempt* const principal = experiment.history().find_attempt(config.on_behalf_of);
  if (principal == nullptr) {
    throw Error(ErrorKind::not_found, concat(experiment.folder(), " has no attempt ",
                                             store::in_quotes(config.on_behalf_of), " to log for"));
  }
  AttemptPlacement placement{
      .key = config.key,
      .attempt = attempt_id_after(experiment, principal->role, principal->rank),
      .rank = principal->rank,
      .start = principal->start,
      .is_resumed = true};
  placement.start.logs_for_parent = !config.amends_end;
  placement.start.host = store::host_name();
  placement.start.process = store::this_process();
  return placement;
}

/// Returns the start event, completed with the launch that the attempt belongs to.
store::AttemptStart place_in_launch(const RunConfig& config, const AttemptPlacement& placement) {
  store::AttemptStart start = placement.start;
  start.launch = placement.attempt;
  if (config.role != Role::training) return start;
  std::span<const store::Attempt> attempts;
  if (placement.found) {
    attempts = placement.found->attempts();
    start.after = store::newest_launches(placement.found->attempts());
  }
  const auto parent = std::ranges::find(attempts, config.launched_by, &store::Attempt::id);
  if (parent != attempts.end()) {
    start.launch = parent->start.launch;
    start.launch_identity = parent->start.launch_identity;
  } else if (!start.launch_identity.empty()) {
    start.launch = concat(start.launch_identity, "-",
                          launch_number(attempts, config.launch, placement.rank, store::now_ms()));
  }
  return start;
}

/// Whether the experiment holds records from before this launch and its wrappers.
bool is_resumed(const RunConfig& config, const AttemptPlacement& placement) {
  if (config.role != Role::training || !placement.found) return !placement.is_creator;
  const store::AttemptStart& start = placement.start;
  const std::string siblings = config.channel ? config.channel->siblings : "";
  return std::ranges::any_of(placement.found->attempts(), [&](const store::Attempt& other) {
    const bool is_sibling = !siblings.empty() && other.start.launch_identity == siblings;
    const bool wraps_this_launch =
        other.start.is_wrapper &&
        (other.start.wrapper == start.wrapper || is_sibling || !other.is_terminated);
    // An attempt with no record yet is starting at this moment.
    return other.start.launch != start.launch && !wraps_this_launch && !other.records.empty();
  });
}

bool is_leader(const RunConfig& config, const AttemptPlacement& placement) {
  if (placement.rank == 0 || placement.is_creator) return true;
  if (config.role != Role::training || !placement.found) return false;
  if (placement.found->has_only_wrappers() && !config.launch.is_distributed) return true;
  // A task that kept its number may still have no rank 0 beside it.
  return placement.is_resumed &&
         std::ranges::all_of(placement.found->attempts(), [&](const store::Attempt& other) {
           return other.role != Role::training || other.rank == placement.rank;
         });
}

}  // namespace

std::string next_attempt_id(const Path& folder, Role role, int rank) {
  std::uint64_t highest = 0;
  store::for_each_name(folder, [&](std::string_view name) {
    highest = std::max(highest, store::leading_number(name));
  });
  return store::new_attempt_id({.number = highest + 1, .role = role, .rank = rank});
}

AttemptPlacement place_attempt(const RunConfig& config) {
  if (!config.on_behalf_of.empty()) return place_helper(config);
  if (config.mode == Mode::get && !config.remote && !config.key.empty() &&
      !config.store.has(config.key)) {
    require_on_server(config);
  }
  config.store.create();
  Choice choice = choose_key(config);
  if (config.channel) choice = agree_with_wrapper(config, *config.channel, choice);
  const store::AttemptStart start{
      .launch_identity = config.launch.identity,
      .wrapper = config.own_wrapper.empty() ? choice.wrapper : config.own_wrapper,
      .is_wrapper = !config.own_wrapper.empty(),
      .project = config.project,
      .workspace = config.workspace,
      .host = store::host_name(),
      .process = store::this_process(),
      .slurm_job = config.launch.job.name,
      .slurm_restart = config.launch.job.restart};
  OpenedExperiment opened = create_or_open(config, choice, start);
  AttemptPlacement placement{
      .key = choice.key,
      .attempt = opened.found ? attempt_id_after(*opened.found, config.role, choice.rank)
                              : next_attempt_id(config.store.folder_of(choice.key), config.role,
                                                choice.rank),
      .rank = choice.rank,
      .start = start,
      .is_creator = opened.is_creator,
      .is_output_wrapped = choice.is_output_wrapped,
      .is_output_copy = choice.is_output_copy,
      .found = std::move(opened.found)};
  placement.start = place_in_launch(config, placement);
  placement.is_resumed = is_resumed(config, placement);
  placement.is_leader = is_leader(config, placement);
  if (config.channel && !placement.start.wrapper.empty()) config.channel->confirm();
  return placement;
}

}  // namespace waypost::agent
