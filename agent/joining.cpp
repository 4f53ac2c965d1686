#include "agent/joining.hpp"

#include <algorithm>
#include <set>

#include <waypost/error.hpp>

#include "agent/host.hpp"
#include "store/document.hpp"
#include "store/experiment.hpp"
#include "store/hash.hpp"
#include "store/naming.hpp"
#include "store/text.hpp"

// The processes of one job that run the same command meet in `joins/<signature>/`. Each start
// there takes the first slot of its launch in which its rank is free, and a slot holds one key.
// So a rank's n-th start meets the other ranks' n-th, with no counter to keep.
namespace waypost::agent {
namespace {

using store::concat;
using store::Path;

constexpr std::string_view slot_document = "slot.json";

/// Without the one argument that PyTorch's launcher varies from rank to rank.
std::string command_line() {
  std::string command;
  for (const std::string& word : command_words()) {
    if (!word.starts_with("--local-rank=") && !word.starts_with("--local_rank=")) {
      command += word + '\0';
    }
  }
  return command;
}

std::string signature_of(const LaunchInfo& launch, std::string_view project) {
  std::error_code gone;
  // The tasks of a sweep each keep to their own runs.
  const int task = launch.is_distributed ? -1 : launch.rank;
  return store::content_hash(
      store::dump({launch.slurm_job, task, project, store::content_hash(command_line()),
                   store::content_hash(std::filesystem::current_path(gone).native())}));
}

std::optional<store::Verdict> verdict_on(const store::Store& store, const std::string& key) {
  if (!store.has(key)) return std::nullopt;
  return store::Experiment(store.folder_of(key)).history().verdict;
}

/// The run that a requeue interrupted, or a new key.
std::string key_for_new_slot(const store::Store& store, const Path& meeting, int restart) {
  std::set<std::string> earlier;
  std::set<std::string> taken;
  for (const std::string& slot :
       restart > 0 ? store::list_folder(meeting) : std::vector<std::string>()) {
    if (slot.ends_with(store::temporary_suffix)) continue;
    const store::Json owner = store::read_owner(meeting / slot, slot_document);
    (owner.at("restart") < restart ? earlier : taken).insert(owner.at("key").get<std::string>());
  }
  if (earlier.size() == 1 && !taken.contains(*earlier.begin())) {
    const auto verdict = verdict_on(store, *earlier.begin());
    if (verdict && verdict->state != State::finished) return *earlier.begin();
  }
  return store::random_hex(32);
}

/// A launch that crashed before this rank had started left the rank free. Where the identity does
/// not tell that launch from this one, its fate does.
bool has_crashed(const store::Store& store, const std::string& key) {
  if (!store.has(key)) return false;
  const store::Experiment experiment(store.folder_of(key));
  return !experiment.attempts().empty() &&
         std::ranges::all_of(experiment.attempts(), &store::Attempt::has_crashed);
}

}  // namespace

std::string key_for_keyless_start(const store::Store& store, const LaunchInfo& launch,
                                  std::string_view project) {
  if (!launch.is_distributed && launch.slurm_job.empty()) return store::random_hex(32);
  const Path meeting = store.root() / store::joins_folder / signature_of(launch, project);
  const std::string launch_name =
      launch.is_distributed ? launch.identity : concat("restart", launch.slurm_restart);
  for (std::size_t number = 1;; ++number) {
    const Path slot = meeting / concat(launch_name, "-", number);
    const Path seat = slot / concat("rank", launch.rank);
    const bool is_open = store::is_present(slot);
    if (is_open && (!launch.is_distributed || store::is_present(seat))) continue;
    const store::Claim claim =
        is_open
            ? store::Claim{.won = false, .owner = store::read_owner(slot, slot_document)}
            : store::claim_folder(slot, slot_document,
                                  {{"key", key_for_new_slot(store, meeting, launch.slurm_restart)},
                                   {"restart", launch.slurm_restart}});
    std::string key = claim.owner.at("key");
    if (!launch.is_distributed) {
      if (claim.won) return key;
      continue;
    }
    const bool is_stale =
        is_open && !launch.is_unique && launch.slurm_restart == 0 && has_crashed(store, key);
    if (store::claim_folder(seat, slot_document, store::Json::object()).won && !is_stale)
      return key;
  }
}

}  // namespace waypost::agent
