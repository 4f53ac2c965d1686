#include "trainer/distributed/rendezvous.hpp"

#include <algorithm>

#include "trainer/base/messages.hpp"

namespace waypost::trainer {
namespace {

int number_in(const agent::VariableLookup& variables, const char* name) {
  return store::parse_number<int>(variables(name)).value_or(-1);
}

/// Returns `a03-ib` for a list of Slurm's such as `a[03-07,11]-ib,b1`.
std::string first_host_of(std::string list) {
  for (std::size_t open = 0; (open = list.find_first_of("[,")) != std::string::npos;) {
    if (list[open] == ',') return list.substr(0, open);
    const std::size_t first_end = std::min(list.find_first_of("-,]", open), list.size());
    const std::size_t close = std::min(list.find(']', open), list.size() - 1);
    list =
        list.substr(0, open) + list.substr(open + 1, first_end - open - 1) + list.substr(close + 1);
  }
  return list;
}

/// Returns a port that is below those which Linux hands out by itself.
std::uint16_t port_for(const std::string& launch_identity) {
  return static_cast<std::uint16_t>(20'000 + (std::hash<std::string>()(launch_identity) % 12'000));
}

}  // namespace

bool has_mpi_world(const agent::VariableLookup& variables, MpiFamily family) {
  // torchrun's workers inherit the variables of the `srun` or `mpirun` that started their agent.
  if (!variables("TORCHELASTIC_RUN_ID").empty()) return false;
  if (family == MpiFamily::open_mpi) return number_in(variables, "OMPI_COMM_WORLD_SIZE") > 1;
  return family == MpiFamily::mpich &&
         (number_in(variables, "PMI_SIZE") > 1 || !variables("PMI_PORT").empty());
}

Rendezvous rendezvous_from(const agent::VariableLookup& variables) {
  // A batch script has `SLURM_NTASKS` too, though it is only one process.
  const agent::LaunchInfo launch = agent::launch_from(
      [&](const std::string& name) { return name == "SLURM_NTASKS" ? "" : variables(name); }, "");
  const int size = std::max(launch.size, number_in(variables, "WORLD_SIZE"));
  if (size <= 1) return {};
  const auto counts_all = [&](const char* name) { return number_in(variables, name) == size; };
  const bool is_slurm_step = launch.is_task && counts_all("SLURM_STEP_NUM_TASKS");
  Rendezvous plan{.rank = launch.rank, .size = size, .master = variables("MASTER_ADDR")};
  plan.serves_store = launch.rank == 0 && variables("TORCHELASTIC_USE_AGENT_STORE") != "True";
  plan.is_on_one_host = launch.is_on_one_node || counts_all("OMPI_COMM_WORLD_LOCAL_SIZE") ||
                        counts_all("MPI_LOCALNRANKS") || counts_all("SUBMITIT_LOCAL_NTASKS") ||
                        (is_slurm_step && number_in(variables, "SLURM_STEP_NUM_NODES") == 1) ||
                        plan.master == "localhost" || plan.master == "127.0.0.1";
  if (plan.is_on_one_host && variables("TORCHELASTIC_USE_AGENT_STORE") != "True") {
    plan.master = "127.0.0.1";
  } else if (plan.master.empty() && is_slurm_step) {
    plan.master = first_host_of(variables("SLURM_STEP_NODELIST"));
    plan.serves_store =
        number_in(variables, "SLURM_NODEID") == 0 && number_in(variables, "SLURM_LOCALID") == 0;
  }
  if (launch.is_unique) {
    plan.prefix = launch.identity;
    plan.port = port_for(launch.identity);
  }
  plan.port = store::parse_number<std::uint16_t>(variables("MASTER_PORT")).value_or(plan.port);
  const auto require_that = [&](bool holds, const char* cure) {
    require(holds, size, " tasks were started that cannot find each other; ", cure,
            ". If each task is to train by itself, unset WORLD_SIZE or set data_parallel=false");
  };
  require_that(launch.size == size && launch.is_rank_known && plan.rank < size,
               "give each its RANK, from 0 to WORLD_SIZE - 1, and all the same WORLD_SIZE");
  const bool is_under_mpi = counts_all("PMI_SIZE") || counts_all("OMPI_COMM_WORLD_SIZE");
  require_that(plan.port != 0 && !plan.master.empty(),
               is_under_mpi ? "this trainer was not built with that MPI, so use torchrun, or set "
                              "MASTER_ADDR and MASTER_PORT"
                            : "give all the same MASTER_ADDR, and a MASTER_PORT from 1 to 65535");
  return plan;
}

}  // namespace waypost::trainer
