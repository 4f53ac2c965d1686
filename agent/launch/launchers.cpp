#include "agent/launch/launchers.hpp"

#include <array>

namespace waypost::agent {

std::span<const Launcher> launchers() {
  static constexpr auto table = std::to_array<Launcher>({
      // torchrun, `accelerate launch`, DeepSpeed, Kubeflow, and torch.distributed's own group.
      {.rank = "{RANK}", .local_rank = "{LOCAL_RANK}", .size = "{WORLD_SIZE}"},
      // submitit's local executor.
      {.rank = "{SUBMITIT_LOCAL_GLOBALID}",
       .local_rank = "{SUBMITIT_LOCAL_LOCALID}",
       .size = "{SUBMITIT_LOCAL_NTASKS}",
       .launch_id = "{SUBMITIT_LOCAL_JOB_ID}",
       .is_distributed = true},
      // submitit on Slurm.
      {.marker = "{SUBMITIT_EXECUTOR}",
       .rank = "{SLURM_PROCID}",
       .local_rank = "{SLURM_LOCALID}",
       .size = "{SLURM_STEP_NUM_TASKS}|{SLURM_NTASKS}",
       .launch_id = "{SLURM_STEP_ID}",
       .is_distributed = true},
      // Open MPI. It starts the ranks on its own node outside the Slurm step of the others.
      {.rank = "{OMPI_COMM_WORLD_RANK}",
       .local_rank = "{OMPI_COMM_WORLD_LOCAL_RANK}",
       .size = "{OMPI_COMM_WORLD_SIZE}",
       .launch_id = "{PMIX_NAMESPACE}|{OMPI_MCA_ess_base_jobid}"},
      // Cray's mpiexec, as on PBS clusters.
      {.rank = "{PALS_RANKID}",
       .local_rank = "{PALS_LOCAL_RANKID}",
       .size = "{PMI_SIZE}",
       .launch_id = "{PALS_APID}"},
      // LSF's jsrun.
      {.rank = "{JSM_NAMESPACE_RANK}",
       .local_rank = "{JSM_NAMESPACE_LOCAL_RANK}",
       .size = "{JSM_NAMESPACE_SIZE}",
       .launch_id = "{PMIX_NAMESPACE}"},
      // MPICH, Intel MPI, MVAPICH, and srun with PMI or PMIx.
      {.rank = "{PMI_RANK}|{PMIX_RANK}|{MV2_COMM_WORLD_RANK}",
       .local_rank = "{MPI_LOCALRANKID}|{MV2_COMM_WORLD_LOCAL_RANK}|{SLURM_LOCALID}",
       .size = "{PMI_SIZE}|{MV2_COMM_WORLD_SIZE}|{SLURM_STEP_NUM_TASKS}",
       .launch_id = "{PMIX_NAMESPACE}|{PMI_KVSNAME}|{PMI_JOBID}|{SLURM_STEP_ID}"},
      // Slurm.
      {.job = "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}|{SLURM_JOB_ID}_{SLURM_ARRAY_TASK_ID}|"
              "{SLURM_JOB_ID}|{SLURM_JOBID}",
       .cluster = "{SLURM_CLUSTER_NAME}",
       .job_id = "{SLURM_JOB_ID}_{SLURM_ARRAY_TASK_ID}|{SLURM_JOB_ID}|"
                 "{SLURM_JOBID}_{SLURM_ARRAY_TASK_ID}|{SLURM_JOBID}",
       .restart = "{SLURM_RESTART_COUNT}",
       .rank = "{SLURM_PROCID}",
       .local_rank = "{SLURM_LOCALID}",
       .size = "{SLURM_STEP_NUM_TASKS}|{SLURM_NTASKS}",
       .launch_id = "{SLURM_STEP_ID}"},
      // PBS and Torque. The id of an array's task includes its index.
      {.job = "{PBS_JOBID}", .job_id = "{PBS_JOBID}", .job_start_id = "{PBS_JOBCOOKIE}"},
      // LSF. The index of a job outside an array is 0.
      {.job = "{LSB_JOBID}[{LSB_JOBINDEX+}]|{LSB_JOBID}",
       .cluster = "{LSF_CLUSTER_NAME}",
       .job_id = "{LSB_JOBID}_{LSB_JOBINDEX}|{LSB_JOBID}",
       .restart = "{LSB_RESTART}"},
      // Kubernetes' indexed jobs, whose hosts are named JOB-INDEX. A later job may have the same
      // name, and one launch may span several jobs, so the name is only shown.
      {.marker = "{JOB_COMPLETION_INDEX}", .job = "{HOSTNAME%}", .rank = "{JOB_COMPLETION_INDEX}"},
      // Any other pod.
      {.marker = "{KUBERNETES_SERVICE_HOST}", .job = "{HOSTNAME}"},
      // Lightning's own launchers. A row with a local rank and no rank counts from `NODE_RANK`.
      {.local_rank = "{LOCAL_RANK}", .size = "{WORLD_SIZE}", .is_distributed = true},
  });
  return table;
}

}  // namespace waypost::agent
