#include "agent/run/shards.hpp"

#include <algorithm>
#include <set>

#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/format/manifest.hpp"

namespace waypost::agent {
namespace {

std::set<Path> names_under(const Path& folder) {
  std::set<Path> names;
  std::error_code gone;
  for (std::filesystem::recursive_directory_iterator entry(folder, gone), end;
       !gone && entry != end; entry.increment(gone))
    names.insert(entry->path().lexically_relative(folder));
  return names;
}

}  // namespace

std::string shard_count_problem(const ActiveRun& run, const store::Experiment& experiment,
                                std::int64_t step, int shards) {
  const std::string& launch = run.placement().start.launch;
  std::set<int> ranks{run.placement().rank};
  for (const store::Attempt& other : experiment.attempts()) {
    if (other.start.launch == launch) ranks.insert(other.rank);
  }
  const bool lacks_ranks = std::ssize(ranks) < shards;
  const int size = run.placement().start.launch_identity.empty() ? 1 : run.config().launch.size;
  if (lacks_ranks && size > 0 && size < shards) {
    return concat("this launch has ", size, size == 1 ? " rank" : " ranks",
                  "; set `shards` to that number, or give each process its `rank`");
  }
  for (const store::Attempt& other : experiment.attempts()) {
    if (lacks_ranks && other.role == Role::training && other.state == State::running &&
        !ranks.contains(other.rank) &&
        other.start.slurm_restart >= run.placement().start.slurm_restart) {
      return concat("rank ", other.rank, " is running in another launch; start all ranks ",
                    "together, with the same WORLD_SIZE and MASTER_PORT");
    }
  }
  for (const store::StoredCheckpoint& one : store::list_checkpoints(experiment)) {
    if (one.attempt().start.launch != launch || one.first().shard_count != shards) continue;
    if (std::ssize(one.shards) > shards)
      return "more ranks than that have saved a shard; set `shards` to the number of ranks that "
             "save";
    if (lacks_ranks && one.step != step)
      return "not all of those ranks have started this experiment; give them all the same key";
  }
  return {};
}

void refuse_undeclared_shard(const ActiveRun& run, const Path& folder, std::int64_t step) {
  if (run.config().role != Role::training) return;
  const std::string infix = concat(".step", step, ".");
  const std::set<Path> own_names = names_under(folder);
  const auto has_other_files = [&](const Path& other) {
    return store::is_present(other / store::manifest_name) && names_under(other) != own_names;
  };
  // The experiment is read only if the folders give a reason to. Each rank that has committed has
  // compared its files too, so a few of the newest stand for all.
  std::vector<std::string> names = store::list_folder(folder.parent_path());
  bool has_reason = false;
  constexpr int compared_max = 4;
  for (int compared = 0; compared < compared_max && !has_reason && !names.empty();
       names.pop_back()) {
    const Path other = folder.parent_path() / names.back();
    if (names.back().find(infix) == std::string::npos ||
        names.back().starts_with(run.placement().attempt) ||
        !store::is_present(other / store::manifest_name)) {
      continue;
    }
    ++compared;
    has_reason = has_other_files(other);
  }
  if (!has_reason) return;
  const store::Experiment experiment(
      run.folder(), store::RankSample{.rank = run.placement().rank, .has_all_savers = true});
  for (const store::StoredCheckpoint& one : store::list_checkpoints(experiment)) {
    if (one.step != step || one.first().shard_count != 1 ||
        one.attempt().start.launch != run.placement().start.launch ||
        one.attempt().rank == run.placement().rank || !has_other_files(one.shards.front().path))
      continue;
    throw Error(
        ErrorKind::invalid,
        concat("ranks ", one.attempt().rank, " and ", run.placement().rank,
               " have saved different files for step ", step,
               ", and a resume could find only one part; set `shards` to the number of ranks ",
               "that save, or save on one rank"));
  }
}

}  // namespace waypost::agent
