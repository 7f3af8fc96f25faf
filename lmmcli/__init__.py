"""Linear mixed models with lme4's formulas and answers. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lmmcli.errors import LmmError
from lmmcli.notes import Note

if TYPE_CHECKING:
    from lmmcli.api import Fit, ReadOptions, SavedModel, compare, fit, load

__version__ = "0.1.0"
__all__ = ["Fit", "LmmError", "Note", "ReadOptions", "SavedModel", "compare", "fit", "load"]


def __getattr__(name: str) -> Any:
    """The rest comes from `api` on first use, so that `lmmfit --help` loads no numpy."""
    if name in __all__:
        return getattr(import_module("lmmcli.api"), name)
    raise AttributeError(f"module 'lmmcli' has no attribute {name!r}")
