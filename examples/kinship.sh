#!/bin/sh
# Breeding values from a relationship matrix. The sires have no rows, and get modes through their offspring.
set -eu
data=$(dirname "$0")/data
lmmfit "$data/herd.csv" -f 'weight ~ sex + (1 | animal)' --covariance "animal=$data/herd_kinship.csv" --show random,modes

# Yields that vary smoothly along a strip of plots, where the variogram is the distance between them.
lmmfit "$data/strip.csv" -f 'yield ~ treatment + (1 | plot)' --variogram "plot=$data/strip_distance.csv"
