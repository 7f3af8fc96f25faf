"""Linear mixed models with lme4's formulas and answers."""

__version__ = "0.1.0"
