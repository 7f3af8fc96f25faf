"""mixedlm on one CSV, with the arguments and the output of lme4.R. It runs in mixedlm's own environment.

usage: mixedlm_fit.py FILE.csv FORMULA [WEIGHTS]    ("{}" as the response fits every column g<number>)
"""

import json
import re
import sys
import time
import warnings
from collections.abc import Iterable
from typing import Any

import mixedlm
import pandas as pd


def main(path: str, formula: str, weights: str | None = None) -> None:
    warnings.simplefilter("ignore")
    data = pd.read_csv(path)
    control = mixedlm.lmerControl(calc_derivs=False, check_singular=False)
    start = time.perf_counter()
    if formula.startswith("{}"):
        genes = [name for name in data.columns if re.fullmatch(r"g\d+", name)]
        design = data.drop(columns=genes).assign(y=data[genes[0]])
        fit = mixedlm.lmer(formula.replace("{}", "y"), design, weights=weights, control=control)
        fits: Iterable[Any] = (fit.refit(data[gene].to_numpy()) for gene in genes)
    else:
        fit = mixedlm.lmer(formula, data, weights=weights, control=control)
        fits = [fit]
    criterion = 0.0
    for one in fits:
        one.vcov()
        criterion += one.REMLcrit()
    print(json.dumps({"criterion": criterion, "fit_seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main(*sys.argv[1:])
