"""Warnings, and the wording that messages share."""

import inspect
import warnings
from collections.abc import Sequence


class FairnessWarning(UserWarning):
    """A result exists but may not mean what you hope: a target was missed, or a group is too thin."""

    __module__ = "fairkernel"


def warn(message: str) -> None:
    """Warn from the caller's own line, so that each place in their program is reported."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("fairkernel."):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, FairnessWarning, stacklevel=level)


def listing(texts: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def checked(status: int) -> int:
    """Pass on the count from a kernel whose input we built, where a refusal can only be our own fault."""
    if status < 0:
        raise RuntimeError("A fairkernel kernel refused input that had been checked. Please report this.")
    return status
