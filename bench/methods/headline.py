"""The reduction's cases behind the README's figures. They need no data beyond a fresh clone."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from bench.methods import Case, Options
from bench.methods.reduction import CRITERIA, DENSE, SHAPES, Setting, Source, cases_of

SELECTS_FROM = "reduction"

_PARITY, _ODDS = CRITERIA
_ADULT = Source("adult")
_LIMITS = list(product((2, 10), CRITERIA))  # the number of groups, and the criterion


def _logistic() -> Iterator[Setting]:
    """Each family has each shape and each of the limits once, and pairs them differently."""
    for limits in _LIMITS:
        yield Setting(_ADULT, "logistic", *limits)
    for (turn, kind), (position, shape) in product(enumerate(DENSE), enumerate(SHAPES)):
        yield Setting(Source(kind, shape), "logistic", *_LIMITS[(turn + position) % len(_LIMITS)])


def _trees() -> Iterator[Setting]:
    for learner in ("tree", "lightgbm"):
        yield Setting(_ADULT, learner, 2, _ODDS)
        yield Setting(_ADULT, learner, 10, _PARITY)
        yield Setting(Source("heavy_tailed", SHAPES[0]), learner, 2, _PARITY)
        yield Setting(Source("counts", SHAPES[0]), learner, 10, _ODDS)


def cases(options: Options) -> Iterator[Case]:
    for case in cases_of([*_logistic(), *_trees()], options):
        yield replace(case, leave_out=(*case.leave_out, "aif360"))
