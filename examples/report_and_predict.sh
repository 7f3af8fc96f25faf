#!/bin/sh
# From a CSV file to a report and predictions. Needs lmmfit on PATH, with its extra `report`.
set -eu
out=${1:?usage: report_and_predict.sh FOLDER}
mkdir -p "$out"

lmmfit "$(dirname "$0")/data/sleepstudy.csv" --formula 'Reaction ~ Days + (Days | Subject)' \
    --report "$out/report.html" --save "$out/sleep.lmm"

# Two subjects of the study, and one who was not in it.
cat > "$out/new.csv" <<EOF
Subject,Days
308,0
308,10
309,10
newcomer,10
EOF

lmmfit predict "$out/sleep.lmm" "$out/new.csv" --keep Subject --keep Days --interval prediction \
    -o "$out/predictions.csv"
cat "$out/predictions.csv"
