"""Logging and the progress bar. Neither changes the process's logging set-up."""

import logging
import sys
import time
from collections.abc import Callable
from typing import Any

from fairkernel.reduction.result import Units
from fairkernel.reduction.search import Record
from fairkernel.support.arguments import whole_number

_LONG_FIT = 3.0  # seconds before a bar appears
_NOTES = 1  # the levels of `verbose`
_ITERATIONS = 2


class Progress:
    """A context that tells the user how a fit goes, and lets their callback stop it."""

    def __init__(self, verbose: int = 0, callback: Callable[[Record], Any] | None = None) -> None:
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be callable; got {callback!r}.")
        self._verbose = whole_number("verbose", int(verbose) if isinstance(verbose, bool) else verbose, 0)
        self._callback = callback
        self._started = time.monotonic()
        self._bar: Any = None
        self.stopped = False

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    @property
    def is_watched(self) -> bool:
        """Whether anyone asked to hear of each iteration."""
        return bool(self._verbose or self._callback)

    def note(self, message: str, level: int = _NOTES) -> None:
        if self._verbose < level:
            return
        # Handed straight to the handlers: the caller asked for it, whatever the logger's level.
        logger = logging.getLogger("fairkernel")
        record = logger.makeRecord(logger.name, logging.INFO, __file__, 0, message, (), None)
        handler = logger if logger.hasHandlers() else logging.StreamHandler()
        handler.handle(record)

    def report(self, units: Units, record: Record) -> bool:
        """Show one iteration, and return whether the user wants to stop."""
        record = units.convert(record)
        figures = (
            f"error {record['error']:.4f}, violation {record['violation']:.4f}, "
            f"optimality gap {record['optimality_gap']:.4f}"
        )
        self.note(f"iteration {record['iteration']}: {figures}", _ITERATIONS)
        is_long = time.monotonic() - self._started > _LONG_FIT
        if self._bar is None and self._verbose < _ITERATIONS and is_long:
            self._bar = self._new_bar(record["iteration"])
        if self._bar is not None:
            self._bar.set_postfix_str(figures, refresh=False)
            self._bar.update()
        self.stopped = bool(self._callback is not None and self._callback(record))
        return self.stopped

    def _new_bar(self, n_done: int) -> Any:
        from tqdm.auto import tqdm

        is_shown = self._verbose or "ipykernel" in sys.modules
        hidden = False if is_shown else None  # None hides it unless it goes to a terminal
        return tqdm(desc="fairkernel", unit=" fits", initial=n_done, leave=False, disable=hidden)
