#include "agent/admission.hpp"

#include <algorithm>
#include <map>

#include <waypost/error.hpp>

#include "agent/joining.hpp"
#include "agent/uploader_process.hpp"
#include "store/clock.hpp"
#include "store/document.hpp"
#include "store/hash.hpp"
#include "store/naming.hpp"
#include "store/text.hpp"

namespace waypost::agent {
namespace {

using store::concat;

constexpr std::chrono::seconds lookup_timeout{11};

/// `get` of a key that the store lacks. This is the one place where starting waits for the network.
void require_on_comet(const Request& request) {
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

/// The earlier training processes that had this one's launch identity.
std::vector<const store::Attempt*> namesakes(const Admission& admission) {
  std::vector<const store::Attempt*> found;
  if (!admission.found) return found;
  for (const store::Attempt& attempt : admission.found->attempts()) {
    if (attempt.role == Role::training && !attempt.start.is_fork &&
        attempt.start.launch_identity == admission.start.launch_identity) {
      found.push_back(&attempt);
    }
  }
  return found;
}

/// The earliest launch of this identity after those that the rank has been in. One that crashed
/// before the rank had started is passed over, or the ranks would be out of step from then on.
std::uint64_t launch_number(const Admission& admission, bool is_identity_unique) {
  std::uint64_t number = 1;
  std::map<std::uint64_t, bool> is_joinable;
  for (const store::Attempt* attempt : namesakes(admission)) {
    const std::string& launch = attempt->start.launch;
    const std::uint64_t theirs = store::leading_number(launch.substr(launch.rfind('-') + 1));
    if (attempt->rank == admission.rank) number = std::max(number, theirs + 1);
    is_joinable[theirs] |= is_identity_unique || !attempt->has_crashed();
  }
  while (is_joinable.contains(number) && !is_joinable[number]) ++number;
  return number;
}

/// Whether `create` meets the work of its own launch, job or parent, and not somebody else's.
bool is_own_creation(const Admission& admission, const store::Experiment& experiment) {
  const store::Origin& origin = experiment.origin();
  const store::AttemptStart& mine = admission.start;
  const bool is_same_launch =
      !mine.launch_identity.empty() && mine.launch_identity == origin.creator.launch_identity &&
      admission.rank != origin.creator_rank &&
      std::ranges::count(namesakes(admission), admission.rank, &store::Attempt::rank) == 0;
  const bool is_requeue = !mine.slurm_job.empty() && mine.slurm_job == origin.creator.slurm_job &&
                          mine.slurm_restart > origin.creator.slurm_restart;
  const bool is_wrappers = origin.creator.is_wrapper && !mine.is_wrapper && !mine.wrapper.empty();
  return is_same_launch || is_requeue || is_wrappers ||
         store::is_ancestor(origin.creator.process) ||
         std::ranges::any_of(experiment.attempts(), [](const store::Attempt& attempt) {
           return !attempt.is_over && !attempt.start.is_wrapper &&
                  store::is_ancestor(attempt.start.process);
         });
}

void choose_key(const Request& request, Admission& admission) {
  admission.key = request.key;
  admission.rank = request.launch.rank;
  if (!request.key.empty()) return;
  const bool may_join =
      request.joins && request.mode != Mode::create && request.role == Role::training;
  admission.key = may_join ? key_for_keyless_start(request.store, request.launch, request.project)
                           : store::random_hex(32);
  // A task of a sweep has an experiment to itself, where a rank would only rename its metrics.
  if (!may_join || !request.launch.is_distributed) admission.rank = 0;
}

/// Returns whether it takes the wrapper's key for want of one.
bool answer_invitation(const Request& request, Admission& admission) {
  const Invitation& invitation = *request.invitation;
  const bool is_training = request.role == Role::training;
  if (is_training &&
      !invitation.is_first_launch(admission.key, request.key.empty(), request.launch))
    return false;
  const bool takes_key =
      request.key.empty() && (request.mode != Mode::create || !invitation.is_requeued);
  const Capture& capture = request.capture;
  const bool wants_system = *capture.cpu && *capture.gpu && *capture.disk && *capture.network;
  const bool clears_records = is_training && ((invitation.records_output && !*capture.output) ||
                                              (invitation.records_system && !wants_system));
  const Home proposed{.store = request.store.root(),
                      .key = takes_key ? invitation.key : admission.key,
                      .online = request.online,
                      .has_name = !request.name.empty(),
                      .wants_output = *capture.output || !is_training,
                      .clears_records = clears_records};
  if (!is_training && proposed.key != invitation.key) {
    invitation.leave_card(proposed);
    return false;
  }
  const Home home = invitation.settle(proposed);
  // Before this run exists, since no uploader sends an experiment that has only a wrapper.
  if (home.clears_records) invitation.wait_until_cleared();
  if (takes_key) admission.key = home.key;
  if (takes_key &&
      (invitation.is_key_an_argument || (invitation.is_requeued && request.launch.is_distributed)))
    admission.rank = request.launch.rank;
  if (home.key != admission.key) return false;
  admission.start.wrapper = invitation.id();
  admission.is_output_wrapped = home.wants_output;
  return takes_key;
}

Admission admit_helper(const Request& request) {
  const store::Experiment experiment(request.store.folder_of(request.key));
  const store::Attempt* const principal = experiment.history().find_attempt(request.on_behalf_of);
  if (principal == nullptr) {
    throw Error(ErrorKind::not_found,
                concat(experiment.folder(), " has no attempt ",
                       store::in_quotes(request.on_behalf_of), " to log for"));
  }
  Admission admission{
      .key = request.key,
      .attempt = next_attempt_id(experiment.folder(), principal->role, principal->rank),
      .rank = principal->rank,
      .start = principal->start,
      .is_resumed = true};
  admission.start.is_fork = !request.amends_end;
  admission.start.host = store::host_name();
  admission.start.process = store::this_process();
  return admission;
}

void place_in_launch(const Request& request, Admission& admission) {
  store::AttemptStart& start = admission.start;
  start.launch = admission.attempt;
  admission.is_resumed = !admission.is_creator;
  admission.is_leader = admission.rank == 0 || admission.is_creator;
  if (request.role != Role::training) return;
  if (!start.launch_identity.empty()) {
    start.launch =
        concat(start.launch_identity, "-", launch_number(admission, request.launch.is_unique));
  }
  if (!admission.found) return;
  const std::vector<store::Attempt>& attempts = admission.found->attempts();
  start.after = store::newest_launches(attempts);
  admission.is_resumed = std::ranges::any_of(attempts, [&](const store::Attempt& other) {
    const bool is_own_wrapper = other.start.is_wrapper && other.start.wrapper == start.wrapper;
    return other.start.launch != start.launch && !is_own_wrapper;
  });
  admission.is_leader |= admission.found->has_only_wrappers() && !request.launch.is_distributed;
  // A task of a sweep has a key to itself, and no rank 0 beside it.
  admission.is_leader |=
      admission.is_resumed && std::ranges::all_of(attempts, [&](const store::Attempt& other) {
        return other.role != Role::training || other.rank == admission.rank;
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

Admission admit(const Request& request) {
  if (!request.on_behalf_of.empty()) return admit_helper(request);
  if (request.mode == Mode::get && !request.remote && !request.key.empty() &&
      !request.store.has(request.key)) {
    require_on_comet(request);
  }
  request.store.create();
  Admission admission;
  choose_key(request, admission);
  admission.start = {.launch_identity = request.launch.identity,
                     .wrapper = request.own_wrapper,
                     .is_wrapper = !request.own_wrapper.empty(),
                     .project = request.project,
                     .workspace = request.workspace,
                     .host = store::host_name(),
                     .process = store::this_process(),
                     .slurm_job = request.launch.slurm_job,
                     .slurm_restart = request.launch.slurm_restart};
  // The wrapper has applied its own mode to its key.
  const bool has_wrappers_key = request.invitation && answer_invitation(request, admission);
  const Mode mode = has_wrappers_key ? Mode::get_or_create : request.mode;
  const store::Path folder = request.store.folder_of(admission.key);
  if (!request.store.has(admission.key)) {
    const store::Origin origin{.created_ms = store::now_ms(),
                               .mode = mode,
                               .creator = admission.start,
                               .creator_rank = admission.rank};
    admission.is_creator =
        store::claim_folder(folder, store::experiment_document, to_json(origin)).won;
  }
  if (!admission.is_creator && (request.role == Role::training || mode == Mode::create)) {
    const store::Experiment& found = admission.found.emplace(folder);
    if (mode == Mode::create && !is_own_creation(admission, found)) {
      throw Error(ErrorKind::exists,
                  concat("experiment ", admission.key, " is already in ", request.store.root(),
                         "; use mode get_or_create to resume it, or another key"));
    }
  } else if (!admission.is_creator) {
    store::refuse_newer_experiment(folder);
  }
  admission.attempt = next_attempt_id(folder, request.role, admission.rank);
  place_in_launch(request, admission);
  if (request.invitation && !admission.start.wrapper.empty()) request.invitation->confirm();
  return admission;
}

}  // namespace waypost::agent
