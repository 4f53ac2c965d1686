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

// A start goes through `choose_key`, `agree_with_wrapper`, `create_or_open` and `place_in_launch`.
//
//   The process            Its key, if it gives none           Its rank
//   alone                  a new one                           0
//   a distributed rank     the one that the ranks agree on     the launcher's
//   a requeued job         that of its one resumable run       as before
//   a task of a sweep      a new one                           0, unless it shares task 0's key
//   inside a wrapper       the wrapper's, in the first launch  the launcher's
//   a helper of a run      that run's                          that run's
namespace waypost::agent {
namespace {

using store::concat;

constexpr std::chrono::seconds lookup_timeout{11};

/// `get` of a key that the store lacks. This is the one place where starting waits for the network.
void require_on_comet(const RunConfig& request) {
  std::string reason = request.online ? "there is no API key to look for it on Comet with"
                                      : "an offline run cannot look for it on Comet";
  bool is_absent = false;
  if (request.uploads()) {
    const auto result =
        UploaderProcess({"--look-up", request.key}, request.api_key).finish(lookup_timeout);
    if (std::ranges::count(result.lines, "found") > 0) return;
    is_absent = std::ranges::count(result.lines, "absent") > 0;
    reason =
        result.timed_out || result.lines.empty() ? "Comet did not answer" : result.lines.back();
  }
  throw Error(
      ErrorKind::not_found,
      concat("experiment ", request.key, " is not in the store ", request.store.root(), ", and ",
             is_absent ? "Comet does not have it either" : reason, "; check the key and the store",
             is_absent ? "" : " or, if it lives only on Comet, set remote (WAYPOST_REMOTE=1)"));
}

/// An experiment, and the rank that this process has in it.
struct Choice {
  std::string key;
  int rank = 0;
  /// The ranks of a distributed launch have agreed on the key.
  bool is_agreed = false;
  /// The id of the wrapper whose experiment it is.
  std::string wrapper{};
  /// The wrapper has then applied its own mode to the key.
  bool has_wrappers_key = false;
  bool is_output_wrapped = false;
  bool is_output_copy = false;
};

/// Whether `create` meets the work of its own launch, job or parent, and not somebody else's.
bool is_own_creation(const RunConfig& request, const store::AttemptStart& mine, int rank,
                     const store::Experiment& experiment) {
  const store::AttemptStart& creator = experiment.origin().creator;
  const bool is_same_launch =
      !mine.launch_identity.empty() && mine.launch_identity == creator.launch_identity &&
      rank != experiment.origin().creator_rank &&
      std::ranges::none_of(experiment.attempts(), [&](const store::Attempt& other) {
        return other.role == Role::training && !other.start.logs_for_parent && other.rank == rank &&
               other.start.launch_identity == mine.launch_identity;
      });
  const Job& job = request.launch.job;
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

Choice choose_key(const RunConfig& request) {
  const LaunchInfo& launch = request.launch;
  if (!request.key.empty()) {
    const bool may_be_sweep = launch.is_task && !launch.is_distributed && request.ordinal;
    return {.key = request.key,
            .rank = may_be_sweep ? rank_of_task(request.store, launch, request.key,
                                                request.ordinal.value_or(0))
                                 : launch.rank};
  }
  if (!request.joins || request.mode == Mode::create || request.role != Role::training)
    return {.key = store::random_hex(32)};
  // Each node may have a wrapper of its own. The rank that comes first offers its wrapper's key.
  const std::optional<WrapperChannel>& invitation = request.invitation;
  const bool offers_key = launch.is_distributed && invitation && !invitation->is_key_an_argument &&
                          !invitation->has_first_launch();
  return {.key = key_for_keyless_start(request.store, launch, request.project, request.name,
                                       offers_key ? invitation->key : store::random_hex(32)),
          // A task of a sweep has an experiment to itself, where a rank would rename its metrics.
          .rank = launch.is_distributed ? launch.rank : 0,
          .is_agreed = launch.is_distributed};
}

TargetExperiment home_for(const RunConfig& request, const WrapperChannel& invitation,
                          const std::string& key) {
  const bool is_training = request.role == Role::training;
  const Capture& capture = request.capture;
  const bool wants_system = *capture.cpu && *capture.gpu && *capture.disk && *capture.network;
  return {.store = request.store.root(),
          .key = key,
          .online = request.online,
          .has_name = !request.name.empty(),
          .wants_output = *capture.output || !is_training,
          .clears_records = is_training && ((invitation.records_output && !*capture.output) ||
                                            (invitation.records_system && !wants_system))};
}

int rank_under_wrappers_key(const RunConfig& request, const std::string& key) {
  const LaunchInfo& launch = request.launch;
  const bool may_be_sweep =
      launch.is_task && !launch.is_distributed && request.role == Role::training;
  return may_be_sweep ? rank_of_task(request.store, launch, key, 0) : launch.rank;
}

Choice agree_with_wrapper(const RunConfig& request, const WrapperChannel& invitation,
                          Choice choice) {
  const LaunchInfo& launch = request.launch;
  const bool is_training = request.role == Role::training;
  if (is_training && !invitation.is_first_launch(choice.key, request.key.empty(), launch))
    return choice;
  const bool takes_key =
      request.key.empty() && (request.mode != Mode::create || !invitation.is_requeued);
  const bool keeps_key = !takes_key || (choice.is_agreed && !invitation.is_key_an_argument);
  TargetExperiment proposed =
      home_for(request, invitation, keeps_key ? choice.key : invitation.key);
  if (!is_training && proposed.key != invitation.key) {
    invitation.leave_card(proposed);
    return choice;
  }
  const bool is_worker = is_training && launch.is_distributed && !launch.is_task;
  if (is_worker && !invitation.siblings.empty()) {
    if (!launch.is_on_one_node) invitation.tell_other_nodes(proposed);
    proposed.rank = std::max(0, launch.rank - launch.local_rank);
  }
  const TargetExperiment home = invitation.settle(proposed);
  // Before this run exists, since no uploader sends an experiment that has only a wrapper.
  if (home.clears_records) invitation.wait_until_cleared();
  if (takes_key) choice.key = home.key;
  if (takes_key &&
      (invitation.is_key_an_argument || (invitation.is_requeued && launch.is_distributed))) {
    choice.rank = rank_under_wrappers_key(request, choice.key);
  }
  if (home.key != choice.key) return choice;
  choice.wrapper = invitation.id();
  choice.has_wrappers_key = takes_key;
  // A wrapper cannot tell its workers' lines apart, so the other ranks keep their own as well.
  const bool is_other_rank =
      is_worker && !invitation.wraps_one_rank && choice.rank != home.rank.value_or(0);
  if (!home.wants_output) return choice;
  choice.is_output_wrapped = !is_other_rank;
  choice.is_output_copy = is_other_rank;
  return choice;
}

struct Opening {
  bool is_creator = false;
  std::optional<store::Experiment> found{};
};

Opening create_or_open(const RunConfig& request, const Choice& choice,
                       const store::AttemptStart& start) {
  const Mode mode = choice.has_wrappers_key ? Mode::get_or_create : request.mode;
  const store::Path folder = request.store.folder_of(choice.key);
  if (!request.store.has(choice.key)) {
    const store::CreationRecord origin{
        .created_ms = store::now_ms(), .mode = mode, .creator = start, .creator_rank = choice.rank};
    if (store::claim_folder(folder, store::experiment_document, to_json(origin)).won)
      return {.is_creator = true};
  }
  if (request.role != Role::training && mode != Mode::create) {
    store::refuse_newer_experiment(folder);
    return {};
  }
  Opening opening;
  const store::Experiment& found = opening.found.emplace(folder);
  if (mode == Mode::create && !is_own_creation(request, start, choice.rank, found)) {
    throw Error(ErrorKind::exists,
                concat("experiment ", choice.key, " is already in ", request.store.root(),
                       "; use mode get_or_create to resume it, or another key"));
  }
  return opening;
}

AttemptPlacement admit_helper(const RunConfig& request) {
  const store::Experiment experiment(request.store.folder_of(request.key));
  const store::Attempt* const principal = experiment.history().find_attempt(request.on_behalf_of);
  if (principal == nullptr) {
    throw Error(ErrorKind::not_found,
                concat(experiment.folder(), " has no attempt ",
                       store::in_quotes(request.on_behalf_of), " to log for"));
  }
  AttemptPlacement placement{
      .key = request.key,
      .attempt = next_attempt_id(experiment.folder(), principal->role, principal->rank),
      .rank = principal->rank,
      .start = principal->start,
      .is_resumed = true};
  placement.start.logs_for_parent = !request.amends_end;
  placement.start.host = store::host_name();
  placement.start.process = store::this_process();
  return placement;
}

/// The start event, with the launch that the attempt belongs to.
store::AttemptStart place_in_launch(const RunConfig& request, const AttemptPlacement& placement) {
  store::AttemptStart start = placement.start;
  start.launch = placement.attempt;
  if (request.role != Role::training) return start;
  std::span<const store::Attempt> attempts;
  if (placement.found) {
    attempts = placement.found->attempts();
    start.after = store::newest_launches(placement.found->attempts());
  }
  const auto parent = std::ranges::find(attempts, request.launched_by, &store::Attempt::id);
  if (parent != attempts.end()) {
    start.launch = parent->start.launch;
    start.launch_identity = parent->start.launch_identity;
  } else if (!start.launch_identity.empty()) {
    start.launch = concat(start.launch_identity, "-",
                          launch_number(attempts, request.launch, placement.rank, store::now_ms()));
  }
  return start;
}

bool is_resumed(const RunConfig& request, const AttemptPlacement& placement) {
  if (request.role != Role::training || !placement.found) return !placement.is_creator;
  const store::AttemptStart& start = placement.start;
  const std::string siblings = request.invitation ? request.invitation->siblings : "";
  return std::ranges::any_of(placement.found->attempts(), [&](const store::Attempt& other) {
    const bool is_sibling = !siblings.empty() && other.start.launch_identity == siblings;
    const bool wraps_this_launch =
        other.start.is_wrapper &&
        (other.start.wrapper == start.wrapper || is_sibling || !other.is_terminated);
    // An attempt with no record yet is starting at this moment.
    return other.start.launch != start.launch && !wraps_this_launch && !other.records.empty();
  });
}

bool is_leader(const RunConfig& request, const AttemptPlacement& placement) {
  if (placement.rank == 0 || placement.is_creator) return true;
  if (request.role != Role::training || !placement.found) return false;
  if (placement.found->has_only_wrappers() && !request.launch.is_distributed) return true;
  // A task that kept its number may still have no rank 0 beside it.
  return placement.is_resumed &&
         std::ranges::all_of(placement.found->attempts(), [&](const store::Attempt& other) {
           return other.role != Role::training || other.rank == placement.rank;
         });
}

}  // namespace

std::string next_attempt_id(const store::Path& folder, Role role, int rank) {
  std::uint64_t highest = 0;
  for (const std::string& name : store::list_folder(folder)) {
    highest = std::max(highest, store::leading_number(name));
  }
  return store::new_attempt_id({.number = highest + 1, .role = role, .rank = rank});
}

AttemptPlacement place_attempt(const RunConfig& request) {
  if (!request.on_behalf_of.empty()) return admit_helper(request);
  if (request.mode == Mode::get && !request.remote && !request.key.empty() &&
      !request.store.has(request.key)) {
    require_on_comet(request);
  }
  request.store.create();
  Choice choice = choose_key(request);
  if (request.invitation) choice = agree_with_wrapper(request, *request.invitation, choice);
  const store::AttemptStart start{
      .launch_identity = request.launch.identity,
      .wrapper = request.own_wrapper.empty() ? choice.wrapper : request.own_wrapper,
      .is_wrapper = !request.own_wrapper.empty(),
      .project = request.project,
      .workspace = request.workspace,
      .host = store::host_name(),
      .process = store::this_process(),
      .slurm_job = request.launch.job.name,
      .slurm_restart = request.launch.job.restart};
  Opening opening = create_or_open(request, choice, start);
  AttemptPlacement placement{
      .key = choice.key,
      .attempt = next_attempt_id(request.store.folder_of(choice.key), request.role, choice.rank),
      .rank = choice.rank,
      .start = start,
      .is_creator = opening.is_creator,
      .is_output_wrapped = choice.is_output_wrapped,
      .is_output_copy = choice.is_output_copy,
      .found = std::move(opening.found)};
  placement.start = place_in_launch(request, placement);
  placement.is_resumed = is_resumed(request, placement);
  placement.is_leader = is_leader(request, placement);
  if (request.invitation && !placement.start.wrapper.empty()) request.invitation->confirm();
  return placement;
}

}  // namespace waypost::agent
