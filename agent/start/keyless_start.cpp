#include "agent/start/keyless_start.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <thread>

#include <waypost/error.hpp>

#include "agent/capture/host.hpp"
#include "agent/launch/membership.hpp"
#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"
#include "store/read/checkpoints.hpp"
#include "store/read/experiment.hpp"
#include "store/read/metadata.hpp"

// The processes of one job that run the same command meet in `joins/<signature>/`. Each start
// there takes the first slot of its launch in which its rank is free, and a slot holds one key.
// So a rank's n-th start meets the other ranks' n-th, with no counter to keep.
namespace waypost::agent {
namespace {

using store::concat;
using store::Path;

constexpr std::string_view slot_document = "slot.json";

Path meeting_for(const store::Store& store, const store::Json& signature) {
  return store.root() / store::joins_folder / store::content_hash(store::dump(signature));
}

/// Where format 1 kept a job's slots: by the command as it was typed, and the current folder.
Path format_1_meeting(const store::Store& store, const Job& job, int task,
                      std::string_view project) {
  std::string command;
  for (const std::string& word : command_words()) {
    if (!word.starts_with("--local-rank=") && !word.starts_with("--local_rank="))
      command += word + '\0';
  }
  std::error_code gone;
  return meeting_for(store, {job.id, task, project, store::content_hash(command),
                             store::content_hash(std::filesystem::current_path(gone).native())});
}

/// The keys of a meeting's slots from before this restart of the job, and from this one.
struct SlotKeys {
  std::set<std::string> earlier;
  std::set<std::string> taken;
};

SlotKeys slot_keys(const Path& meeting, int restart) {
  SlotKeys keys;
  for (const std::string& slot : store::list_folder(meeting)) {
    if (slot.ends_with(store::temporary_suffix)) continue;
    const store::Json owner = store::read_owner(meeting / slot, slot_document);
    (owner.at("restart") < restart ? keys.earlier : keys.taken)
        .insert(owner.at("key").get<std::string>());
  }
  return keys;
}

bool can_resume(const store::Store& store, const std::string& key, std::string_view name) {
  if (!store.has(key)) return false;
  const store::Experiment experiment(store.folder_of(key));
  const std::string earlier_name = store::Metadata(experiment.history()).name;
  return is_resumable(experiment.state(), experiment.attempts(),
                      !store::list_checkpoints(experiment).empty(),
                      !name.empty() && !earlier_name.empty() && name != earlier_name);
}

/// A launch that crashed before this rank had started left the rank free. Where the identity does
/// not tell that launch from this one, its fate does.
bool has_crashed(const store::Store& store, const std::string& key) {
  if (!store.has(key)) return false;
  const store::Experiment experiment(store.folder_of(key));
  bool has_any = false;
  for (const store::Attempt& attempt : experiment.attempts()) {
    if (attempt.role != Role::training) continue;
    if (!attempt.has_crashed()) return false;
    has_any = true;
  }
  return has_any;
}

class Meeting {
 public:
  Meeting(const store::Store& store, const LaunchInfo& launch, std::string_view project)
      : store_(&store),
        launch_(&launch),
        project_(project),
        // The tasks of a sweep each keep to their own runs.
        task_(launch.is_distributed ? -1 : launch.rank),
        folder_(meeting_for(store, {launch.job.id, task_, project, program_signature()})) {}

  [[nodiscard]] std::string join(const std::string& new_key, std::string_view name) const {
    const LaunchInfo& launch = *launch_;
    const std::string launch_name = launch.is_distributed
                                        ? store::content_hash(launch.identity + launch.master)
                                        : concat("restart", launch.job.restart);
    for (std::size_t number = 1;; ++number) {
      const Path slot = folder_ / concat(launch_name, "-", number);
      const Path seat = slot / concat("rank", launch.rank);
      const bool is_open = store::is_present(slot);
      if (is_open && (!launch.is_distributed || store::is_present(seat))) continue;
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
      if (!store::claim_folder(seat, slot_document, store::Json::object()).won || is_stale)
        continue;
      if (launch.is_elastic) store::make_folders(worker_history() / key / own_name());
      return key;
    }
  }

 private:
  static std::string own_name() { return std::to_string(getpid()); }

  /// Holds `KEY/PID` for each run that the torchrun agent's worker in this place has started.
  [[nodiscard]] Path worker_history() const {
    return meeting_for(
        *store_, {folder_.filename().native(), launch_->job.restart, store::this_process().machine,
                  getppid(), launch_->local_rank, store::get_env("TORCHELASTIC_RUN_ID")});
  }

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

  /// Of torchrun's restart if there was one, else of the job's requeue.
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
            slot_keys(format_1_meeting(*store_, job, task, project_), job.restart).earlier;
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
  return store.has(key) && std::ranges::any_of(store::Experiment(store.folder_of(key)).attempts(),
                                               [](const store::Attempt& attempt) {
                                                 return attempt.role == Role::training &&
                                                        attempt.rank != 0;
                                               });
}

}  // namespace

std::string key_for_keyless_start(const store::Store& store, const LaunchInfo& launch,
                                  std::string_view project, std::string_view name,
                                  const std::string& new_key) {
  if (!launch.is_distributed && launch.job.id.empty()) return new_key;
  return Meeting(store, launch, project).join(new_key, name);
}

int rank_of_task(const store::Store& store, const LaunchInfo& launch, const std::string& key,
                 int ordinal) {
  if (launch.size == 1) return launch.rank;
  const Path keys_of_task_zero = meeting_for(store, {"tasks", launch.identity, ordinal});
  if (launch.rank == 0) {
    store::make_folders(keys_of_task_zero / key);
    return 0;
  }
  const Path sole_task = meeting_for(store, {"sole task", key});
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
  const Path starts = meeting_for(store, {"restarts", job.id});
  const std::string id = store::content_hash(job.start_id);
  for (int restart = 0;; ++restart) {
    if (store::claim_folder(starts / std::to_string(restart), slot_document, {{"id", id}})
            .owner.at("id") == id)
      return restart;
  }
}

std::string program_signature() {
  std::vector<std::string> words = command_words();
  // A worker of multiprocessing or joblib has a command of its own, which names its pipes.
  if (std::ranges::any_of(words, [](const std::string& word) {
        return word == "--multiprocessing-fork" || word.ends_with(".popen_loky_posix");
      }))
    words = command_words(std::to_string(getppid()));
  const std::string folder = starting_directory(words);
  std::string text = folder;
  for (const std::string& word : comparable_command(words, folder)) text += '\0' + word;
  return store::content_hash(text);
}

}  // namespace waypost::agent
