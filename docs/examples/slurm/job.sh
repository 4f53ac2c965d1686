#!/bin/bash
#SBATCH --job-name=linear
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

srun python train.py "$SLURM_JOB_NAME" "$@"
status=$?

if [ $status -eq 75 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
