"""Linear mixed models with lme4's formulas and answers. docs/python.md describes these names."""

from lmmcli.errors import LmmError
from lmmcli.notes import Note
lazy from lmmcli.api import Fit, ReadOptions, SavedModel, compare, fit, load

__version__ = "0.1.0"
__all__ = ["Fit", "LmmError", "Note", "ReadOptions", "SavedModel", "compare", "fit", "load"]
