#!/bin/bash
# A batch on a Dask cluster that lasts for one Slurm job: sbatch examples/slurm_dask.sh
# All nodes need this folder, and the same installation of lmmfit with its extra `cluster`.
#
# Whoever can reach a Dask scheduler or worker can run code as you. Keep INTERFACE to a network that you trust,
# and on a shared one set up Dask's TLS in its configuration files.
#SBATCH --job-name=lmmfit
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=16
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=02:00:00
set -euo pipefail

: "${INTERFACE:?name the network between the nodes, as in INTERFACE=ib0 sbatch examples/slurm_dask.sh}"
file="$PWD/scheduler-$SLURM_JOB_ID.json"
common=(--interface "$INTERFACE" --scheduler-file "$file" --no-dashboard --dashboard-address 127.0.0.1:0)
trap 'kill $(jobs -p) 2> /dev/null || true; rm -f "$file"' EXIT

dask scheduler "${common[@]}" --port 0 &
for _ in $(seq 60); do [[ -s $file ]] || sleep 1; done

# One thread for each worker: Python's interpreter lock would hold back a second.
srun --kill-on-bad-exit=0 dask worker "${common[@]}" --nthreads 1 --memory-limit 2GB --death-timeout 60 &

lmmfit batch genes.parquet -f '{} ~ arm + age + (1 | subject) + (1 | batch)' --responses 'g*' \
  --scheduler "$file" --resume -o tests.csv
