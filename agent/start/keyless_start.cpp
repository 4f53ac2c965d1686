#include "agent/start/keyless_start.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <thread>

#include "agent/capture/host.hpp"
#include "agent/launch/membership.hpp"
#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"
#include "store/read/checkpoints.hpp"
#include "store/read/experiment.hpp"
#include "store/read/metadata.hpp"

namespace waypost::agent {
namespace {

constexpr std::string_view slot_document = "slot.json";

/// Returns the folder in which the processes that have this signature find each other.
Path rendezvous_folder(const store::Store& store, const Json& signature) {
  return store.root() / store::joins_folder / store::content_hash(store::dump(signature));
}

/// Returns the folder in which format 1 kept a job's slots, so that a job that is requeued across
/// an upgrade finds its run. It depends on the command as it was typed, and on the current folder.
Path format_1_rendezvous(const store::Store& store, const Job& job, int task,
                         std::string_view project) {
  std::string command;
  for (const std::string& argument : command_line()) {
    if (!argument.starts_with("--local-rank=") && !argument.starts_with("--local_rank="))
      command += argument + '\0';
  }
  std::error_code gone;
  return rendezvous_folder(store,
                           {job.id, task, project, store::content_hash(command),
                            store::content_hash(std::filesystem::current_path(gone).native())});
}

/// The keys in a rendezvous: `earlier` from before the current restart, and `taken` since then.
struct SlotKeys {
  std::set<std::string> earlier;
  std::set<std::string> taken;
};

SlotKeys slot_keys(const Path& rendezvous, int restart) {
  SlotKeys keys;
  for (const std::string& slot : store::list_folder(rendezvous)) {
    if (slot.ends_with(store::temporary_suffix)) continue;
    const Json owner = store::read_owner(rendezvous / slot, slot_document);
    (owner.at("restart") < restart ? keys.earlier : keys.taken)
        .insert(owner.at("key").get<std::string>());
  }
  return keys;
}

bool can_resume(const store::Store& store, const std::string& key, std::string_view name) {
  if (!store.has(key)) return false;
  store::Experiment experiment(store.folder_of(key), store::RankSample());
  // Any one rank may have failed, and that can decide either way.
  experiment.read_last_launch();
  const std::string earlier_name = store::Metadata(experiment.history()).name;
  return is_resumable(experiment.state(), experiment.attempts(),
                      !store::list_checkpoints(experiment).empty(),
                      !name.empty() && !earlier_name.empty() && name != earlier_name);
}

/// Whether every training attempt of the experiment has crashed. A launch that crashed before this
/// rank started has left the rank's slot free, and may have had the same identity as this launch.
/// The crash is then all that tells the two apart.
bool has_crashed(const store::Store& store, const std::string& key) {
  if (!store.has(key)) return false;
  const store::Experiment experiment(store.folder_of(key), store::RankSample());
  bool has_any = false;
  for (const store::Attempt& attempt : experiment.attempts()) {
    if (attempt.role != Role::training) continue;
    if (!attempt.has_crashed()) return false;
    has_any = true;
  }
  return has_any;
}

/// The folder in which the processes of one job that run the same command agree on keys:
///
///   joins/SIGNATURE/LAUNCH-N/       a slot, which holds the key for the launch's N-th start
///   joins/SIGNATURE/LAUNCH-N/rankR  claimed by the process that is rank R of that run
///
/// Each start takes the first slot of its launch in which its rank is free. So a rank's N-th start
/// meets the other ranks' N-th, with no counter to keep.
class Rendezvous {
 public:
  Rendezvous(const store::Store& store, const LaunchInfo& launch, std::string_view project)
      : store_(&store),
        launch_(&launch),
        project_(project),
        // The tasks of a sweep each keep to their own runs.
        task_(launch.is_distributed ? -1 : launch.rank),
        folder_(rendezvous_folder(store, {launch.job.id, task_, project, program_signature()})) {}

  /// Returns the key of the slot that this start takes. A new slot gets `new_key`, unless it
  /// resumes.
  [[nodiscard]] std::string join(const std::string& new_key, std::string_view name) const {
    const LaunchInfo& launch = *launch_;
    const std::string launch_name = launch.is_distributed
                                        ? store::content_hash(launch.identity + launch.master)
                                        : concat("restart", launch.job.restart);
    for (std::size_t number = 1;; ++number) {
      const Path slot = folder_ / concat(launch_name, "-", number);
      const Path rank_slot = slot / concat("rank", launch.rank);
      const bool is_open = store::is_present(slot);
      if (is_open && (!launch.is_distributed || store::is_present(rank_slot))) continue;
      const store::Claim claim =
          is_open ? store::Claim{.won = false, .owner = store::read_owner(slot, slot_document)}
                  : open_slot(slot, new_key, name);
      std::string key = claim.owner.at("key");
      if (!launch.is_distributed) {
        if (claim.won) return key;
        continue;
      }
      const bool is_stale = is_open && !launch.is_unique && !claim.owner.value("resumes", false) &&
                            has_crashed(*store_, key);
      if (!store::claim_folder(rank_slot, slot_document, Json::object()).won || is_stale) continue;
      if (launch.is_elastic) store::make_folders(worker_history() / key / own_name());
      return key;
    }
  }

 private:
  static std::string own_name() { return std::to_string(getpid()); }

  /// Returns the folder that holds `KEY/PID` for each run that was started by this torchrun agent's
  /// workers of this local rank.
  [[nodiscard]] Path worker_history() const {
    return rendezvous_folder(
        *store_, {folder_.filename().native(), launch_->job.restart, store::this_process().machine,
                  getppid(), launch_->local_rank, store::get_env("TORCHELASTIC_RUN_ID")});
  }

  /// Tries to create the slot. If another process wins, the claim holds that process's key.
  [[nodiscard]] store::Claim open_slot(const Path& slot, const std::string& new_key,
                                       std::string_view name) const {
    const SlotKeys keys = keys_before_restart();
    const bool resumes = keys.earlier.size() == 1 && !keys.taken.contains(*keys.earlier.begin()) &&
                         can_resume(*store_, *keys.earlier.begin(), name);
    return store::claim_folder(slot, slot_document,
                               {{"key", resumes ? *keys.earlier.begin() : new_key},
                                {"restart", launch_->job.restart},
                                {"resumes", resumes}});
  }

  /// Returns the keys around torchrun's restart if there was one, and else around the job's
  /// requeue.
  [[nodiscard]] SlotKeys keys_before_restart() const {
    SlotKeys keys;
    if (launch_->is_elastic) {
      const Path history = worker_history();
      for (const std::string& key : store::list_folder(history)) {
        keys.earlier.insert(key);
        if (store::is_present(history / key / own_name())) keys.taken.insert(key);
      }
    }
    const Job& job = launch_->job;
    if (!keys.earlier.empty() || job.restart == 0) return keys;
    keys = slot_keys(folder_, job.restart);
    // Format 1 took some distributed launches for sweeps, and their first task had the run.
    for (const int task : {task_, std::max(task_, 0)}) {
      if (keys.earlier.empty())
        keys.earlier =
            slot_keys(format_1_rendezvous(*store_, job, task, project_), job.restart).earlier;
    }
    return keys;
  }

  const store::Store* store_;
  const LaunchInfo* launch_;
  std::string_view project_;
  int task_;
  Path folder_;
};

bool has_other_ranks(const store::Store& store, const std::string& key) {
  if (!store.has(key)) return false;
  const auto is_other = [](const auto& attempt) {
    return attempt.role == Role::training && attempt.rank != 0;
  };
  // In a large job, one of the first names in the folder settles it.
  std::error_code failed;
  for (std::filesystem::directory_iterator file(store.folder_of(key), failed), end; file != end;
       file.increment(failed)) {
    const auto name = store::parse_attempt_id(store::owner_of(file->path().filename().native()));
    if (name && is_other(*name)) return true;
  }
  return std::ranges::any_of(
      store::Experiment(store.folder_of(key), store::RankSample()).attempts(), is_other);
}

}  // namespace

std::string key_for_keyless_start(const store::Store& store, const LaunchInfo& launch,
                                  std::string_view project, std::string_view name,
                                  const std::string& new_key) {
  if (!launch.is_distributed && launch.job.id.empty()) return new_key;
  return Rendezvous(store, launch, project).join(new_key, name);
}

int rank_of_task(const store::Store& store, const LaunchInfo& launch, const std::string& key,
                 int ordinal) {
  if (launch.size == 1) return launch.rank;
  const Path keys_of_task_zero = rendezvous_folder(store, {"tasks", launch.identity, ordinal});
  if (launch.rank == 0) {
    store::make_folders(keys_of_task_zero / key);
    return 0;
  }
  const Path sole_task = rendezvous_folder(store, {"sole task", key});
  TaskEvidence evidence{.was_alone = store::is_present(sole_task),
                        .has_other_ranks = has_other_ranks(store, key),
                        .has_siblings = launch.size > 1};
  for (int tries = 0; tries < 20 && !evidence.has_other_ranks; ++tries) {
    const std::vector<std::string> keys = store::list_folder(keys_of_task_zero);
    if (!keys.empty()) {
      evidence.has_key_of_task_zero = std::ranges::count(keys, key) > 0;
      break;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  if (!is_task_alone(evidence)) return launch.rank;
  // Of several tasks that share a key without task 0, only one can be rank 0.
  store::make_folders(sole_task.parent_path());
  const store::Claim claim = store::claim_folder(sole_task, slot_document, {{"task", launch.rank}});
  return claim.owner.at("task") == launch.rank ? 0 : launch.rank;
}

int count_restarts(const store::Store& store, const Job& job) {
  store.create();
  const Path starts = rendezvous_folder(store, {"restarts", job.id});
  const std::string id = store::content_hash(job.start_id);
  for (int restart = 0;; ++restart) {
    if (store::claim_folder(starts / std::to_string(restart), slot_document, {{"id", id}})
            .owner.at("id") == id)
      return restart;
  }
}

std::string program_signature() {
  std::vector<std::string> arguments = command_line();
  // A worker of multiprocessing or joblib has a command of its own, which names its pipes.
  if (std::ranges::any_of(arguments, [](const std::string& argument) {
        return argument == "--multiprocessing-fork" || argument.ends_with(".popen_loky_posix");
      }))
    arguments = command_line(std::to_string(getppid()));
  const std::string folder = starting_directory(arguments);
  std::string text = folder;
  for (const std::string& argument : comparable_command(arguments, folder)) text += '\0' + argument;
  return store::content_hash(text);
}

}  // namespace waypost::agent
