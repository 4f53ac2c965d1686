#!/bin/bash
#SBATCH --job-name=two-nodes
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=4:00:00

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)

# Each node gets one torchrun, which starts a rank for each GPU, or one rank if there is no GPU.
srun torchrun --nnodes "$SLURM_NTASKS" --nproc-per-node "${SLURM_GPUS_ON_NODE:-1}" \
    --rdzv-backend c10d --rdzv-endpoint "$first_node:29400" --rdzv-id "$SLURM_JOB_ID" \
    train.py "$SLURM_JOB_NAME" "$@"
