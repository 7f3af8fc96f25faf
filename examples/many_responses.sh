#!/bin/sh
# One model for 40 genes, run as two shards and merged into a table with q-values.
# usage: sh examples/many_responses.sh FOLDER    (lmmfit must be on the PATH)
set -eu
mkdir -p "${1:?name a folder for the results}"
cd "$1"

# 30 subjects with 4 samples each. The treatment raises g1 to g5.
awk 'function noise() { return rand() + rand() + rand() - 1.5 }
BEGIN {
  srand(1)
  printf "subject,arm"; for (g = 1; g <= 40; g++) printf ",g%d", g; print ""
  for (s = 1; s <= 30; s++) {
    for (g = 1; g <= 40; g++) level[g] = 8 + noise() + (s % 2 && g <= 5) * 3
    for (sample = 1; sample <= 4; sample++) {
      printf "s%d,%s", s, (s % 2 ? "treated" : "control")
      for (g = 1; g <= 40; g++) printf ",%.3f", level[g] + noise()
      print ""
    }
  }
}' > genes.csv

for shard in 1 2; do
  lmmfit batch genes.csv -f '{} ~ arm + (1 | subject)' --responses 'g*' --shard "$shard/2" -o "shard-$shard.jsonl"
done
lmmfit batch --merge shard-1.jsonl shard-2.jsonl -o tests.csv

# The genes that the treatment changes, at a false discovery rate of 1%.
awk -F, 'NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i }
  $at["\"term\""] == "\"armtreated\"" && $at["\"q\""] < 0.01 { print $1, $at["\"estimate\""], $at["\"q\""] }' tests.csv
