#!/bin/sh
# Pupils who changed school belong half to each.
set -eu
lmmfit "$(dirname "$0")/data/pupils.csv" -f 'score ~ prior + (1 | mm(school, later_school))'
