"""Runs every method on every split of every problem."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
from tqdm.auto import tqdm

from fairkernel.bench import judge, measure
from fairkernel.bench.judge import Fitted, Rows
from fairkernel.bench.method import Method
from fairkernel.bench.problem import Problem
from fairkernel.bench.report import Record, environment
from fairkernel.bench.results import MEASURES, Results
from fairkernel.fairness.criteria import COMPARISONS
from fairkernel.support.arguments import choice, flag, number, seed, whole_number
from fairkernel.support.errors import FairnessWarning

_Named = TypeVar("_Named", Problem, Method)
_MOST_NAMED = 5  # groups in one warning
_FEW_TEST_ROWS = 10  # with fewer, one decision moves a rate by over 0.1, which is more than most gaps


def attempt(work: Callable[[], Record]) -> Record:
    """The work's figures, or why it failed. Its first warning is kept too."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for category in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):  # as Python does by default
            warnings.simplefilter("ignore", category)
        try:
            record = work()
        except (Exception, SystemExit) as error:
            record = {"failure": f"{type(error).__name__}: {error}"}
    if caught:
        record["warning"] = f"{caught[0].category.__name__}: {caught[0].message}"
    return record


def gather(source: Iterable[Record]) -> tuple[list[Record], bool]:
    """The records, and whether Ctrl-C cut them short."""
    records = []
    try:
        for record in source:
            records.append(record)
    except KeyboardInterrupt:
        return records, True
    return records, False


@dataclass(frozen=True)
class _Settings:
    criteria: list[str]
    compare: str
    n_splits: int
    test_share: float
    random_state: int

    def seed_of(self, split: int) -> int:
        """Runs with neighbouring seeds share no split. It fits the signed 32 bits that some learners take."""
        return int(np.random.SeedSequence([self.random_state, split]).generate_state(1)[0] >> 1)


@dataclass
class _Contest:
    """The methods' trials on one problem."""

    problem: Problem
    settings: _Settings
    criteria: list[str]  # those that the test rows can measure
    warm: set[str] = field(default_factory=set)  # the names of the methods that have run on it

    @classmethod
    def of(cls, problem: Problem, settings: _Settings) -> "_Contest":
        # Every split has as many rows of each group and label, so the first stands for all.
        _, test = problem.split(settings.test_share, settings.seed_of(0))
        measurable = []
        for criterion in settings.criteria:
            if lacking := judge.groups_without_rate(criterion, test, problem.groups):
                message = (
                    f"The {criterion} gap of {problem.name!r} is undefined: {len(lacking)} of its groups have too few "
                    f"rows of a label to be tested, such as {lacking[:_MOST_NAMED]}. Merge them or leave them out."
                )
                warnings.warn(message, FairnessWarning, stacklevel=3)
                continue
            measurable.append(criterion)
            count, group = judge.thinnest_rate(criterion, test)
            if count < _FEW_TEST_ROWS:
                message = (
                    f"The {criterion} gap of {problem.name!r} may be mostly noise: a rate of the group {group!r} "
                    f"rests on {count} of the test rows. Merge small groups or leave them out."
                )
                warnings.warn(message, FairnessWarning, stacklevel=3)
        return cls(problem, settings, measurable)

    def records(self, methods: list[Method], bar: Any) -> Iterator[Record]:
        blank = dict.fromkeys([*MEASURES, *self.settings.criteria, "needs_groups", "failure", "warning"])
        for split in range(self.settings.n_splits):
            split_seed = self.settings.seed_of(split)
            train, test = self.problem.split(self.settings.test_share, split_seed)
            for method in methods:
                bar.set_postfix_str(f"{self.problem.name!r}, {method.name!r}")
                labels = {"problem": self.problem.name, "method": method.name, "family": method.family, "split": split}
                yield labels | blank | attempt(partial(self._trial, method, train, test, split_seed))
                bar.update()

    def _trial(self, method: Method, train: Rows, test: Rows, split_seed: int) -> Record:
        is_first = method.name not in self.warm
        if is_first:  # on all the rows, since fewer may not reach all the code that must be compiled
            method.prepared(train, split_seed)()
        model, seconds, peak_mb = measure.once(method.prepared(train, split_seed))
        fitted = method.read(model)
        figures = self._judged(method, fitted, test)
        if peak_mb is None and is_first:
            peak_mb = measure.traced_peak_mb(method.prepared(train, split_seed))
        self.warm.add(method.name)
        costs = {"seconds": seconds, "peak_mb": peak_mb, "fits": fitted.n_fits}
        return costs | figures | {"needs_groups": fitted.needs_groups}

    def _judged(self, method: Method, fitted: Fitted, test: Rows) -> Record:
        chances = fitted.chances(method.given(test))
        figures = {"error": judge.error(test, chances)}
        if fitted.scores is not None:
            figures["auc"] = judge.auc(test, fitted.scores(method.given(test)))
        return figures | {name: judge.gap(name, test, chances, self.settings.compare) for name in self.criteria}


def _listed(argument: str, given: Any, kind: type[_Named]) -> list[_Named]:
    is_several = isinstance(given, Iterable) and not hasattr(given, "fit")
    entries = list(given) if is_several else [given]
    if not entries:
        raise ValueError(f"{argument} is empty.")
    for entry in entries:
        if not isinstance(entry, kind):
            raise TypeError(f"Each of {argument} must be a {kind.__name__}(name, ...); got a {type(entry).__name__}.")
    name, uses = Counter(entry.name for entry in entries).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"{uses} {argument} are named {name!r}. Give each its own name.")
    return entries


def run(
    problems: Problem | Iterable[Problem],
    methods: Method | Iterable[Method],
    *,
    criteria: str | Sequence[str] = ("demographic_parity", "equalized_odds"),
    compare: str = "pairwise",
    n_splits: int = 5,
    test_share: float = 0.25,
    random_state: int | None = 0,
    progress: bool = True,
) -> Results:
    """Fit each method on the same random splits of each problem, and judge it on the test rows.

    A method is first fitted once on each problem without being timed. One that fails is recorded with its error, and
    the others go on. Ctrl-C returns the results so far.

    Parameters
    ----------
    problems : Problem or list of Problem
        The data.
    methods : Method or list of Method
        The contestants. `our_methods` gives ours and the plain learner.
    criteria : str or list of str
        The gaps to measure: "demographic_parity", "equalized_odds", "equal_opportunity",
        "false_positive_rate_parity" or "error_rate_parity".
    compare : str
        "pairwise" compares two groups, and "overall" a group with everyone.
    n_splits : int
        How many times each problem is split.
    test_share : float
        The share of each group's positives and negatives that is kept for testing.
    random_state : int or None
        Seeds the splits, and each estimator whose own `random_state` is None.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    Results
        A record for each problem, split and method.
    """
    all_problems = _listed("problems", problems, Problem)
    all_methods = _listed("methods", methods, Method)
    names = [criteria] if isinstance(criteria, str) else list(dict.fromkeys(criteria))
    if not names:
        raise ValueError("criteria is empty.")
    settings = _Settings(
        [choice("criteria", name, judge.COUNTED_LABELS) for name in names],
        choice("compare", compare, COMPARISONS),
        whole_number("n_splits", n_splits, 1),
        number("test_share", test_share, 0, 1, ends="()"),
        seed(random_state),
    )
    is_hidden = not flag("progress", progress)
    contests = list(map(partial(_Contest.of, settings=settings), all_problems))
    described = environment() | {"memory": "resident" if measure.has_resident_peak() else "traced"}
    n_trials = len(contests) * settings.n_splits * len(all_methods)
    with tqdm(total=n_trials, desc="fairkernel.bench", unit=" trials", leave=False, disable=is_hidden) as bar:
        records, was_interrupted = gather(record for each in contests for record in each.records(all_methods, bar))
    return Results(records, asdict(settings), described, was_interrupted)
