#!/bin/bash
#SBATCH --job-name=rates
#SBATCH --array=0-3
#SBATCH --time=0:10:00

rates=(0.001 0.01 0.03 0.3)
python train.py --sweep "$SLURM_JOB_NAME" --lr "${rates[$SLURM_ARRAY_TASK_ID]}"
