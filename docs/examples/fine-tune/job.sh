#!/bin/bash
#SBATCH --job-name=chat
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

export PATH=$HOME/waypost-0.1.0/bin:$PATH
export WAYPOST_STORE=$SLURM_SUBMIT_DIR/runs
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --wait=120 \
    waypost train chat.yaml tracking.online=false \
    tracking.name="$SLURM_JOB_NAME" tracking.key="$(waypost key "$SLURM_JOB_NAME")" "$@"
status=$?

if [ $status -eq 75 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
