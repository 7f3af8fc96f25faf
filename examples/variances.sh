#!/bin/sh
# Boys' measurements scatter more than girls'.
set -eu
lmmfit "$(dirname "$0")/data/orthodont.csv" -f 'distance ~ Sex * I(age - 11) + (I(age - 11) | Subject)' --variance-by Sex
