"""How one cell of text spells a number, a date, a boolean, a label or a missing value."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum
from functools import cached_property

SECONDS_PER_DAY = 86_400

_NO_LABEL = frozenset({"", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan"})
_NO_NUMBER = _NO_LABEL | {".", "na", "n/a", "NULL", "null", "None", "\\N"}
_BOOLEANS = {"false": 0.0, "true": 1.0}
_WIDE_SIGNS = str.maketrans("−－＋．，", "--+.,")

_NUMBER = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
_WHOLE = re.compile(r"-?(?:0|[1-9][0-9]*)\.0")
_FORMATTED_NUMBER = r"[-+−(]?[$€£¥]?\s?[-−]?\d[\d.,'’\s]*(?:[eE][+-]?\d+)?\s?[%$€£¥]?[-)]?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_ANY_DATE = (
    r"(?i)(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}"
    rf"|(?:\d\d?\.?[-/ ]{_MONTH}|{_MONTH} \d\d?),?[-/ ](?:\d\d){{1,2}})(?:[T ,]+\d.*)?"
)
_MOMENT = r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:(\.\d*[1-9])0*|\.0+)?(?:Z|\+00:?00)?"
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?P<zone>Z|[+-]\d\d(?::?\d\d)?)?)?")
DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Kind(Enum):
    """What a cell or a column holds."""

    NUMBER = "a number"
    DATE = "a date"
    DURATION = "a duration"
    BOOLEAN = "TRUE or FALSE"
    TEXT = "text"


def trimmed(cell: str) -> str:
    """A cell without its padding, and without the quotes that padding hides from a CSV parser."""
    text = cell.rstrip("\0").strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' != cell[0] else text


@dataclass(frozen=True)
class Spelling:
    """The conventions of one input. Its methods take trimmed cells."""

    decimal: str | None  # None: either mark, where it cannot be a thousands separator
    na: tuple[str, ...]

    @cached_property
    def no_label(self) -> frozenset[str]:
        """The spellings of a missing label. An empty string in `na` turns the usual ones off."""
        return frozenset(self.na) if "" in self.na else _NO_LABEL.union(self.na)

    @cached_property
    def no_number(self) -> frozenset[str]:
        return _NO_NUMBER.union(self.na)

    @cached_property
    def sentinels(self) -> list[float]:
        """The numbers, such as -999, that stand for a missing one."""
        return [value for text in self.na if (value := self.number(text)) is not None]

    def number(self, text: str) -> float | None:
        if not text.isascii():
            text = text.translate(_WIDE_SIGNS)
        if self.decimal == "," and "." in text:
            return None
        if self.decimal == "," or (self.decimal is None and not MAYBE_THOUSANDS.fullmatch(text)):
            text = text.replace(",", ".")
        return float(text) if _NUMBER.fullmatch(text) else None

    def value(self, text: str, kind: Kind) -> float | None:
        """The cell as a number of this kind: NaN if it is missing, and None if it is something else."""
        if text in self.no_number:
            return math.nan
        if kind is Kind.BOOLEAN:
            return _BOOLEANS.get(text.lower())
        return _days(text) if kind is Kind.DATE else self.number(text)

    def label(self, text: str) -> str | None:
        """The cell as a label, or None if it is missing.

        Whole numbers and time stamps take their shortest form, so that they match those of a typed column.
        """
        label = text.replace(",", ".") if self.decimal == "," and DECIMAL_COMMA.fullmatch(text) else text
        if label.endswith(".0") and _WHOLE.fullmatch(label):
            label = label[:-2]
        elif ":" in label and (moment := re.fullmatch(_MOMENT, label)):
            label = f"{moment[1]} {moment[2]}{moment[3] or ''}".removesuffix(" 00:00:00")
        return None if text in self.no_label or label in self.no_label else label

    def kind(self, text: str) -> Kind | None:
        """What the cell is meant to be, readable or not: $1,200 is a number and 01/02/2024 a date."""
        if text in self.no_number:
            return None
        if text.lower() in _BOOLEANS:
            return Kind.BOOLEAN
        if self.number(text) is not None:
            return Kind.NUMBER
        if text.isalnum() or not any(map(str.isdigit, text)):  # most labels, before any pattern is compiled
            return Kind.TEXT
        if re.fullmatch(_ANY_DATE, text):
            return Kind.DATE
        return Kind.NUMBER if re.fullmatch(_FORMATTED_NUMBER, text) else Kind.TEXT

    def advice(self, text: str) -> str:
        """What to do about a cell that `value` cannot read."""
        if re.fullmatch(_ANY_DATE, text):
            return "Dates are read as YYYY-MM-DD, time stamps as YYYY-MM-DD HH:MM:SS, and neither among numbers."
        other = "." if self.decimal == "," else ","
        if Spelling(other, ()).number(text) is not None:
            return f"If {other!r} is the decimal mark, give --decimal {other!r}; remove any thousands separators."
        if re.fullmatch(_FORMATTED_NUMBER, text):
            return "Save numbers without thousands separators, currency signs or percent signs."
        return f"Correct it, or give --na {text!r} if it stands for a missing value."


def _days(text: str) -> float | None:
    """Days since 1970-01-01. A time without a zone is taken as UTC."""
    text = text.replace("/", "-").removesuffix(" UTC")
    if not ISO_DATE.fullmatch(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_PER_DAY
