"""Logging and the progress bar. Neither changes the process's logging set-up."""

import logging
import sys
import time
from collections.abc import Callable
from typing import Any

from fairkernel.reduction.search import Record
from fairkernel.support.arguments import whole_number

_LONG_FIT = 3.0  # seconds before a bar appears


def rescaled(record: Record, error_scale: float, violation_scale: float) -> Record:
    """From the solver's units to the user's."""
    scales = {"error": error_scale, "gap": error_scale, "violation": violation_scale}
    return record | {name: record[name] * scale for name, scale in scales.items()}


class Progress:
    """`verbose` 0 is silent, 1 logs notes, 2 also each iteration."""

    def __init__(
        self,
        verbose: int,
        callback: Callable[[Record], Any] | None,
        error_scale: float = 1.0,
        violation_scale: float = 1.0,
    ) -> None:
        self.error_scale = error_scale
        self._violation_scale = violation_scale
        self._verbose, self._callback = (
            whole_number("verbose", int(verbose) if isinstance(verbose, bool) else verbose, 0),
            callback,
        )
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be callable; got {callback!r}.")
        self._started, self.stopped = time.monotonic(), False
        self._bar: Any = None

    def note(self, message: str, level: int = 1) -> None:
        if self._verbose >= level:
            # Handed straight to the handlers: the caller asked for it, whatever the logger's level.
            logger = logging.getLogger("fairkernel")
            record = logger.makeRecord(logger.name, logging.INFO, __file__, 0, message, (), None)
            (logger if logger.hasHandlers() else logging.StreamHandler()).handle(record)

    def __call__(self, record: Record) -> bool:
        record = rescaled(record, self.error_scale, self._violation_scale)
        figures = f"error {record['error']:.4f}, violation {record['violation']:.4f}, gap {record['gap']:.4f}"
        self.note(f"iteration {record['iteration']}: {figures}", level=2)
        if self._bar is None and self._verbose < 2 and time.monotonic() - self._started > _LONG_FIT:
            from tqdm.auto import tqdm

            watched = self._verbose or "ipykernel" in sys.modules
            self._bar = tqdm(
                desc="fairkernel",
                unit=" fits",
                initial=record["iteration"],
                leave=False,
                disable=False if watched else None,
            )
        if self._bar is not None:
            self._bar.set_postfix_str(figures, refresh=False)
            self._bar.update()
        self.stopped = bool(self._callback is not None and self._callback(record))
        return self.stopped

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
