"""Remarks that travel with a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """Something the user should know. Codes are stable and listed in docs/output.md; messages may change."""

    code: str
    message: str
