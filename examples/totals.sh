#!/bin/sh
# Only each crate was weighed, and a crate holds fruit from several orchards. `rows` estimates each fruit's weight.
set -eu
lmmfit "$(dirname "$0")/data/crates.csv" -f 'weight ~ size + (1 | orchard)' --totals-by crate --show random,fixed,rows
