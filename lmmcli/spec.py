"""What the user says about a model. The command line, --spec files and the Python API all end up here."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lmmcli.errors import UsageError

CONTRASTS = ("treatment", "sum", "helmert", "poly")
FACTORIZATIONS = ("auto", "cholmod", "dense")
DDF_METHODS = ("satterthwaite", "kenward-roger", "none")
DEFAULT_TABLES = ("groups", "random", "correlations", "residual", "fixed", "modes")
FIT_TABLES = (*DEFAULT_TABLES, "vcov", "rows")


def check_choice(option: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{option} must be one of {', '.join(map(str, choices))}, not {value!r}.")


@dataclass(frozen=True)
class ModelSpec:
    formula: str
    reml: bool = True
    weights: str | None = None
    factor: tuple[str, ...] = ()
    reference: Mapping[str, str] = field(default_factory=dict)
    contrast: Mapping[str, str] = field(default_factory=dict)
    covariance: Mapping[str, str] = field(default_factory=dict)  # group to file
    variogram: Mapping[str, str] = field(default_factory=dict)
    variance_by: str | None = None
    totals_by: str | None = None
    robust: str | None = None  # the column of the clusters for robust standard errors

    def __post_init__(self) -> None:
        for column, kind in self.contrast.items():
            check_choice(f"The contrast of {column!r}", kind, CONTRASTS)
        if both := self.covariance.keys() & self.variogram.keys():
            raise UsageError(f"{min(both)!r} has both --covariance and --variogram; give it one of them.")

    @property
    def method(self) -> str:
        return "REML" if self.reml else "ML"
