"""The mistakes a user can make. Any other exception is a bug of ours."""

from collections.abc import Sequence


class LmmError(Exception):
    """The data, the model or a file is at fault."""

    exit_status = 1


class UsageError(LmmError):
    """The options contradict each other or make no sense."""

    exit_status = 2


class FormulaError(UsageError):
    """The formula cannot be read. The message shows the place."""


def listing(names: Sequence[str], most: int = 12) -> str:
    """The first of some names, for a message."""
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")
