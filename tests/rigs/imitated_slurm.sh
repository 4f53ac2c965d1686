#!/bin/bash
# Stands in for the Slurm commands that the guides' jobs use, under whichever name it is called. It
# runs a job at once and to its end, with the variables that Slurm would set.

case $(basename "$0") in
  sbatch)
    while [[ $1 == --* ]]; do
      [[ $1 == --array=* ]] && array=${1#*=}
      shift
    done
    option() { sed -n "s/^#SBATCH --$2=//p" "$1"; }
    array=${array:-$(option "$1" array)}
    nodes=$(option "$1" nodes)
    export SLURM_JOB_NAME=$(option "$1" job-name) SLURM_JOB_NODELIST=localhost SLURM_PROCID=0
    export SLURM_JOB_ID=$(($(cat last-job 2>/dev/null) + 1)) SLURM_NTASKS=${nodes:-1}
    echo $SLURM_JOB_ID >last-job
    if [ -n "$array" ]; then
      for task in $(seq "${array%-*}" "${array#*-}"); do
        SLURM_ARRAY_JOB_ID=$SLURM_JOB_ID SLURM_ARRAY_TASK_ID=$task bash "$@" || exit
      done
      exit
    fi
    bash "$@" && exit
    rm requeued && SLURM_RESTART_COUNT=1 bash "$@"
    ;;
  srun)
    for task in $(seq 0 $((SLURM_NTASKS - 1))); do
      SLURM_PROCID=$task SLURM_LOCALID=0 SLURM_STEP_ID=0 "$@" &
      tasks+=($!)
    done
    for process in "${tasks[@]}"; do wait "$process" || status=$?; done
    exit ${status:-0}
    ;;
  scontrol)
    case $1 in
      requeue) touch requeued ;;
      show) echo "$3" ;;
    esac
    ;;
  # Only the job's own task calls this.
  scancel) kill -s "${1#--signal=}" $PPID ;;
esac
