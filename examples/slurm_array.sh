#!/bin/bash
# A batch as a Slurm job array. Submit it, and then the merge, which waits for all the shards:
#   id=$(sbatch --parsable examples/slurm_array.sh)
#   sbatch --dependency="afterok:$id" --wrap 'lmmfit batch --merge shards/*.jsonl -o tests.csv'
# A task that is requeued or submitted again goes on where it stopped.
#SBATCH --job-name=lmmfit
#SBATCH --array=1-20
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=01:00:00
#SBATCH --requeue
set -euo pipefail

shards=20  # as in --array. It is not SLURM_ARRAY_TASK_COUNT, so that one task can be submitted again alone.
mkdir -p shards

status=0
lmmfit batch genes.parquet -f '{} ~ arm + age + (1 | subject) + (1 | batch)' --responses 'g*' \
  --shard "$SLURM_ARRAY_TASK_ID/$shards" --resume -o "shards/$SLURM_ARRAY_TASK_ID.jsonl" || status=$?

# Status 3 means that the shard is complete, and some of its records hold errors.
exit $((status == 3 ? 0 : status))
