#include "agent/launch.hpp"

#include <optional>

#include <waypost/error.hpp>

#include "store/hash.hpp"
#include "store/limits.hpp"
#include "store/process.hpp"
#include "store/settings.hpp"
#include "store/text.hpp"

namespace waypost::agent {
namespace {

using store::concat;
using store::variable;

std::optional<int> detect_rank() {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
                           "MV2_COMM_WORLD_RANK", "SLURM_PROCID"}) {
    const std::string text = variable(name);
    if (text.empty()) continue;
    const auto rank = store::parse_number<int>(store::trim(text));
    if (rank == -1) continue;  // PyTorch scripts' way to say "not distributed".
    if (!rank || *rank < 0 || *rank > store::rank_max) {
      throw Error(ErrorKind::invalid, concat(name, " is ", store::in_quotes(text),
                                             ", which is not a rank; correct or unset it"));
    }
    return rank;
  }
  return std::nullopt;
}

int detect_local_rank(int rank) {
  for (const char* name :
       {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const auto number = store::parse_number<int>(variable(name))) return *number;
  }
  return rank;
}

/// Empty if none of them is set.
std::string joined(std::initializer_list<const char*> names) {
  std::string text;
  for (const char* name : names) {
    if (const std::string value = variable(name); !value.empty())
      text += concat(name, "=", value, ";");
  }
  return text;
}

std::string detect_slurm_job() {
  std::string job = variable("SLURM_JOB_ID");
  if (job.empty()) job = variable("SLURM_JOBID");
  if (job.empty()) return {};
  const std::string index = variable("SLURM_ARRAY_TASK_ID");
  return concat(variable("SLURM_CLUSTER_NAME"), "/", job, index.empty() ? "" : "_", index);
}

}  // namespace

LaunchInfo detect_launch() {
  const std::optional<int> rank = detect_rank();
  LaunchInfo launch{
      .rank = rank.value_or(0),
      .local_rank = detect_local_rank(rank.value_or(0)),
      .is_distributed = rank && !variable("MASTER_ADDR").empty(),
      .slurm_job = detect_slurm_job(),
      .slurm_restart = store::parse_number<int>(variable("SLURM_RESTART_COUNT")).value_or(0)};
  if (!rank) return launch;

  std::string ids =
      joined({"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_KVSNAME", "PMI_JOBID"});
  // Open MPI's mpirun starts the ranks on its own node outside the step that the others are in.
  if (variable("OMPI_COMM_WORLD_RANK").empty()) ids += joined({"SLURM_STEP_ID"});
  // Whatever sets RANK can be started again and again inside one step, with one run id.
  launch.is_unique = !ids.empty() && variable("RANK").empty();
  if (variable("TORCHELASTIC_RUN_ID") != "none") ids += joined({"TORCHELASTIC_RUN_ID"});
  const std::string master = variable("MASTER_ADDR");
  if (master == "localhost" || master == "::1" || master.starts_with("127."))
    ids += store::host_name();
  launch.identity = store::content_hash(
      concat(launch.slurm_job, ";", launch.slurm_restart, ";", ids,
             joined({"MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "TORCHELASTIC_RESTART_COUNT",
                     "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})));
  return launch;
}

}  // namespace waypost::agent
