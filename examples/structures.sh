#!/bin/sh
# Do workers' scores on three machines need six covariance parameters, or will two do?
set -eu
data=$(dirname "$0")/data/machines.csv
lmmfit "$data" -f 'score ~ Machine + cs(0 + Machine | Worker, hom = TRUE)'
lmmfit compare "$data" \
    -f 'score ~ Machine + cs(0 + Machine | Worker, hom = TRUE)' \
    -f 'score ~ Machine + us(0 + Machine | Worker)'
