"""The reduction at tolerance 0.01 against the overall rate, which is how Fairlearn compares groups."""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby, product
from typing import NamedTuple

from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from bench.methods import Case, Options, Tuning, judge
from bench.problems import Problem, Rows, counts, heavy_tailed, heavy_tailed_standardised
from fairkernel.bench import measure

LEARNERS = {
    "logistic": LogisticRegression(max_iter=1000),
    "tree": DecisionTreeClassifier(max_depth=8, random_state=0),
    "lightgbm": LGBMClassifier(verbose=-1, random_state=0, n_jobs=0),  # 0 follows the OpenMP setting
}
CRITERIA = "demographic_parity", "equalized_odds"
PROBLEMS = "adult", "compas", "bank", "census", "gaussian", "gaussian_float32", "gaussian_csr"
# Each family's generator and first seed. The solvers are tuned only on seeds below 100.
DENSE = {
    "heavy_tailed": (heavy_tailed.generate, 100),
    "heavy_tailed_standardised": (heavy_tailed_standardised.generate, 200),
    "counts": (counts.generate, 500),
}
SHAPES = (20_000, 13), (30_000, 24), (60_000, 40), (20_000, 134)

_SOLVERS = "newton-cholesky", "lbfgs"
_HOPELESS = 3  # a solver that takes this many times the best so far is not tried again


class Source(NamedTuple):
    kind: str
    shape: tuple[int, int] | None = None  # of a dense family's training rows

    @property
    def name(self) -> str:
        return self.kind if self.shape is None else "{}_{}x{}".format(self.kind, *self.shape)

    def load(self, options: Options) -> Problem | None:
        if self.shape is None:
            return dict(options.problems(self.kind)).get(self.kind)
        generate, first_seed = DENSE[self.kind]
        n_rows, n_columns = self.shape
        return generate(n_rows, n_columns, seed=first_seed + n_columns)


class Setting(NamedTuple):
    source: Source
    learner: str
    n_groups: int
    criterion: str


SOURCES = [*map(Source, PROBLEMS), *(Source(kind, shape) for kind, shape in product(DENSE, SHAPES))]
_FIRST = Setting(Source("adult"), "logistic", 2, "demographic_parity")


def fastest_plain_fit(learner: str, train: Rows) -> Tuning:
    """The solver and threads at which one plain fit is quickest. Whole runs at each would take minutes."""
    X = train.X.toarray() if hasattr(train.X, "toarray") else train.X  # as Fairlearn needs it
    timed: list[tuple[float, Tuning]] = []
    for settings in [{"solver": solver} for solver in _SOLVERS] if learner == "logistic" else [{}]:
        model = clone(LEARNERS[learner]).set_params(**settings)
        for threads in (1, None, 1, None):  # twice, since a first fit is slower
            with threadpool_limits(threads):
                seconds = measure.once(partial(clone(model).fit, X, train.y)).seconds
            timed.append((seconds, Tuning(threads, {"learner": model}, settings)))
            if seconds > _HOPELESS * min(best for best, _ in timed) and threads == 1:
                break
    return min(timed, key=lambda entry: entry[0])[1]


def _tune(learner: str, train: Rows, adapter: str) -> Tuning | None:
    has_own_solver = learner == "logistic" and adapter.startswith("fairkernel")
    return None if has_own_solver else fastest_plain_fit(learner, train)


def _checksum(train: Rows) -> str:
    """It keeps saved timings from being reused once a problem has changed."""
    column_sums = train.X.sum(axis=0).round(3) + 0.0  # adding 0 turns -0 into 0
    return f"{zlib.crc32(train.y.tobytes() + train.groups.tobytes() + column_sums.tobytes()):08x}"


def _case(setting: Setting, problem: Problem) -> Case:
    source, learner, n_groups, criterion = setting
    train, test = problem.split(n_groups)
    labels = {"data": source.kind, "problem": source.name, "learner": learner, "groups": n_groups}
    leave_out = () if setting == _FIRST else ("aif360",)  # it wraps Fairlearn, so one case shows enough
    if learner != "logistic":
        leave_out += ("fairkernel_one_model",)
    return Case(
        labels | {"criterion": criterion, "checksum": _checksum(train)},
        {"learner": LEARNERS[learner], "criterion": criterion, "train": train},
        judge(criterion, train, test, "overall"),
        family=(source, learner),
        leave_out=leave_out,
        tune=partial(_tune, learner, train),
    )


def cases_of(settings: Iterable[Setting], options: Options) -> Iterator[Case]:
    """Those that the command line asks for. `--quick` keeps the first of the logistic learner and of the tree."""
    wanted = [
        setting
        for setting in settings
        if options.wants_problem(setting.source.kind, setting.source.name) and options.wants_learner(setting.learner)
    ]
    if options.quick:
        firsts = {setting.learner: setting for setting in reversed(wanted)}
        wanted = [firsts[learner] for learner in LEARNERS if learner in firsts][:2]
    for source, own in groupby(wanted, lambda setting: setting.source):
        if (problem := source.load(options)) is not None:
            yield from (_case(setting, problem) for setting in own)


def _has_every_learner(source: Source) -> bool:
    """On the larger generated problems, Fairlearn's trees would take hours."""
    return not source.kind.startswith("gaussian") and source.shape in (None, SHAPES[0])


def cases(options: Options) -> Iterator[Case]:
    every = (Setting(*values) for values in product(SOURCES, LEARNERS, (2, 10), CRITERIA))
    return cases_of((one for one in every if one.learner == "logistic" or _has_every_learner(one.source)), options)
