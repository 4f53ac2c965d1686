#pragma once

#include <string>

namespace waypost::agent {

/// What Slurm's, torchrun's and MPI's variables say about this process.
struct LaunchInfo {
  int rank = 0;
  /// Among the ranks on this node. Where no launcher says, the rank itself.
  int local_rank = 0;
  /// The same for all processes that were started together. Empty for a process on its own.
  std::string identity{};
  /// Whether a launcher gave the identity an id, so that the next launch cannot have it too.
  bool is_unique = false;
  /// The ranks train one model.
  bool is_distributed = false;
  /// The cluster, job and array index, which a requeue keeps. Empty outside Slurm.
  std::string slurm_job{};
  int slurm_restart = 0;
};

/// Throws `invalid` for a rank that is not a number.
LaunchInfo detect_launch();

}  // namespace waypost::agent
