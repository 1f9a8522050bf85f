"""Every entry point by size, container and number of groups, beside the nearest plain call.

A row has our milliseconds in each setting. For NumPy input it also has "ratio", which is our time over the baseline's.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy.sparse import csr_array
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

import fairkernel as fk
from bench import baselines, problems
from bench.adapters import numpy as tuned
from bench.methods import Options
from bench.methods.repair import Scored
from fairkernel.bench import measure
from fairkernel.bench.report import Record

_N_COLUMNS = 12
_N_CLASSES = 5
_SLOW = 0.5  # seconds: a call that takes longer is timed once


class Form(NamedTuple):
    """How X and how a column are held."""

    matrix: Callable[..., Any]
    column: Callable[..., Any]


FORMS = {
    "numpy": Form(np.asarray, np.asarray),
    "fortran": Form(np.asfortranarray, np.asarray),
    "float32": Form(np.float32, lambda column: column.astype(f"{column.dtype.kind}4")),
    "csr": Form(csr_array, np.asarray),
    "pandas": Form(pd.DataFrame, pd.Series),
    "polars": Form(pl.DataFrame, pl.Series),
    "lists": Form(np.ndarray.tolist, np.ndarray.tolist),
}


class Setting(NamedTuple):
    n_rows: int
    n_groups: int = 2
    form: str = "numpy"

    def __str__(self) -> str:
        groups = f", {self.n_groups:,} groups" if self.n_groups > 2 else ""
        return f"{self.n_rows:,}{groups}" + ("" if self.form == "numpy" else f", {self.form}")


SETTINGS = [Setting(1000), Setting(10**5), Setting(10**6), Setting(10**5, 100)]
SETTINGS += [Setting(10**5, form=form) for form in list(FORMS)[1:]]


class Entry(NamedTuple):
    name: str
    ours: Callable[[], Any]
    baseline: str
    plain: Callable[[], Any]


class Data:
    def __init__(self, setting: Setting) -> None:
        data = fk.datasets.make_biased(setting.n_rows, _N_COLUMNS, setting.n_groups, random_state=7)
        form = FORMS[setting.form]
        rng = np.random.default_rng(7)
        logits = data.X[:, :_N_CLASSES]
        chances = expit(data.X[:, 1])
        self.tolerance = 0.01 if setting.n_groups == 2 else 0.1
        self.X = form.matrix(data.X)
        self.one_row = form.matrix(data.X[:1])
        self.y = form.column(data.y)
        self.scores = form.column(chances)
        self.decisions = form.column((chances > 0.5).astype(int))
        self.groups = form.column(data.sensitive["group"])
        self.classes = form.column((logits + rng.gumbel(size=logits.shape)).argmax(axis=1))
        self.chosen = form.column(logits.argmax(axis=1))
        self.class_scores = softmax(logits, axis=1)
        self.amounts = form.column(data.X[:, :3].sum(axis=1) + rng.normal(size=setting.n_rows))
        self.features = {str(at): form.column(np.digitize(data.X[:, at], [-1, 0, 1])) for at in range(6)}
        self.influence = np.ascontiguousarray(data.X[:, 1:3].T)
        self.by_group = {"sensitive_features": self.groups}


def _measuring(d: Data) -> Iterator[Entry]:
    def gap(name: str, *columns: Any, **options: Any) -> Callable[[], float]:
        return lambda: fk.assess(*columns, **d.by_group, **options).gap(name)

    def count(weights: Any = None) -> Any:
        return np.bincount(4 * d.groups + 2 * d.y + d.decisions, weights)

    def sort() -> Any:
        return baselines.running_counts(d.y, d.scores)

    odds = "equalized_odds"
    cutoffs = np.arange(1, 100) / 100
    yield Entry("assess", gap(odds, d.y, d.decisions), "bincount", count)
    weighted = gap(odds, d.y, d.decisions, sample_weight=d.scores)
    yield Entry("assess, weights", weighted, "bincount", lambda: count(d.scores))
    yield Entry("assess, strata", gap("selection_rate", d.y, d.decisions, control_features=d.y), "bincount", count)
    yield Entry(
        "assess, 5 classes",
        gap(odds, d.classes, d.chosen),
        "bincount",
        lambda: np.bincount((d.groups * _N_CLASSES + d.classes) * _N_CLASSES + d.chosen),
    )
    losses = partial(baselines.log_losses, d.y, d.scores, d.groups)
    yield Entry("assess, log-loss", gap("log_loss", d.y, y_score=d.scores), "bincount", losses)
    yield Entry(
        "assess, regression",
        gap("mean_squared_error", d.amounts, d.scores, task="regression"),
        "bincount",
        lambda: baselines.sums_by(d.groups, (d.amounts - d.scores) ** 2),
    )
    yield Entry("assess, AUC", gap("auc", d.y, y_score=d.scores), "argsort", sort)
    yield Entry("assess, score_distribution", gap("score_distribution", d.y, y_score=d.scores), "argsort", sort)
    yield Entry(
        "assess_many, 99 cut-offs",
        partial(fk.assess_many, d.y, y_score=d.scores, cutoffs=cutoffs, **d.by_group),
        "searchsorted",
        lambda: baselines.counts_by_cutoff(2 * d.groups + d.y, d.scores, cutoffs),
    )
    update = partial(fk.GroupMoments().update, d.y, d.decisions, **d.by_group)
    yield Entry("GroupMoments.update", update, "bincount", count)
    yield Entry("assess, interval", lambda: fk.assess(d.y, d.decisions, **d.by_group).interval(odds), "bincount", count)

    def grouped(*names: str) -> Any:
        frame = pd.DataFrame({"group": d.groups, "y": d.y, "selected": d.decisions} | d.features)
        return frame.groupby([*names, "y"])["selected"].agg(["mean", "size"]).to_html()

    yield Entry(
        "assess, as text", lambda: str(fk.assess(d.y, d.decisions, **d.by_group)), "pandas", partial(grouped, "group")
    )
    attributes = {"group": d.groups, "0": d.features["0"]}
    yield Entry(
        "audit, as a page",
        lambda: fk.audit(d.y, d.decisions, sensitive_features=attributes).to_html(),
        "pandas",
        lambda: (grouped("group"), grouped("0"), grouped("group", "0")),
    )
    yield Entry(
        "worst_slices, 6 columns",
        partial(fk.worst_slices, d.y, d.decisions, d.features),
        "a depth-3 tree",
        lambda: baselines.small_tree(np.column_stack(list(d.features.values())), d.y != d.decisions),
    )


def _sampling(d: Data) -> Iterator[Entry]:
    rows = problems.Rows(d.scores, d.y, d.groups)
    ranking = "tuned NumPy", tuned.sampling(rows)
    yield Entry("reweigh", partial(fk.reweigh, d.y, **d.by_group), "tuned NumPy", tuned.reweighing(rows))
    yield Entry("preferential_sample", partial(fk.preferential_sample, d.y, d.scores, **d.by_group), *ranking)
    yield Entry("massage", partial(fk.massage, d.y, d.scores, **d.by_group), *ranking)
    yield Entry("uniform_sample", partial(fk.uniform_sample, d.y, **d.by_group), *ranking)
    for function in (fk.preferential_sample, fk.massage):
        ours = partial(function, d.classes, d.class_scores, **d.by_group)
        yield Entry(f"{function.__name__}, 5 classes", ours, "argsort", lambda: d.class_scores.max(axis=1).argsort())
    sampler = partial(fk.PreferentialSampler().fit_resample, d.X, d.y, **d.by_group)
    yield Entry("PreferentialSampler", sampler, "one plain fit", partial(baselines.plain_fit, d.X, d.y))


def _fit_and_predict(name: str, model: Any, d: Data, y: Any, plain_fit: Callable[..., Any]) -> Iterator[Entry]:
    fitted = []
    yield Entry(
        f"{name}.fit",
        partial(model.fit, d.X, y, **d.by_group),
        "one plain fit",
        lambda: fitted.append(plain_fit(d.X, y)),
    )
    for title, X in ((f"{name}.predict", d.X), (f"{name}.predict, one row", d.one_row)):
        yield Entry(title, partial(model.predict, X), "its predict", lambda X=X: fitted[-1].predict(X))


def _training(d: Data) -> Iterator[Entry]:
    tolerance = d.tolerance
    for kind in (fk.FairClassifier, fk.ExponentiatedGradient, fk.InfluenceReweigher):
        yield from _fit_and_predict(kind.__name__, kind(tolerance=tolerance), d, d.y, baselines.plain_fit)
    several = fk.ExponentiatedGradient(tolerance=tolerance)
    yield from _fit_and_predict("5 classes: ExponentiatedGradient", several, d, d.classes, baselines.plain_fit)
    bounded = fk.ExponentiatedGradientRegressor(max_loss=0.19)
    yield from _fit_and_predict("bounded loss: regressor", bounded, d, d.y, LinearRegression().fit)
    equal = fk.ExponentiatedGradientRegressor(constraint="mean_score_parity", tolerance=tolerance)
    yield from _fit_and_predict("equal means: regressor", equal, d, d.amounts, LinearRegression().fit)
    frontier = partial(fk.frontier, None, d.X, d.y, tolerances=tolerance * np.arange(1, 6), **d.by_group)
    yield Entry("frontier, 5 points", frontier, "one plain fit", partial(baselines.plain_fit, d.X, d.y))


def _postprocessing(d: Data) -> Iterator[Entry]:
    sort = "argsort", partial(baselines.running_counts, d.y, d.scores)
    post = fk.FairPostprocessor("precomputed", "equalized_odds", d.tolerance)
    yield Entry("FairPostprocessor.fit", partial(post.fit, d.scores, d.y, **d.by_group), *sort)
    yield Entry(
        "FairPostprocessor.predict",
        partial(post.predict, d.scores, **d.by_group),
        "NumPy's comparison",
        lambda: d.scores > np.full(len(post.groups_), 0.5).take(d.groups),
    )
    several = fk.FairPostprocessor("precomputed", tolerance=d.tolerance)
    yield Entry(
        "5 classes: FairPostprocessor.fit",
        partial(several.fit, d.class_scores, d.classes, **d.by_group),
        "argsort",
        partial(d.class_scores.argsort, axis=0),
    )
    yield Entry(
        "5 classes: FairPostprocessor.predict",
        partial(several.predict, d.class_scores, **d.by_group),
        "NumPy's argmax",
        lambda: (d.class_scores + np.zeros((len(several.groups_), _N_CLASSES))[d.groups]).argmax(axis=1),
    )
    scored = Scored(d.scores, d.groups, None)
    repair = partial(fk.ScoreRepair().fit_transform, d.scores, **d.by_group)
    yield Entry("ScoreRepair", repair, "tuned NumPy", tuned.repair(scored, scored))


def _influence(d: Data) -> Iterator[Entry]:
    yield Entry(
        "LogisticInfluence, scores",
        lambda: fk.LogisticInfluence(d.X, d.y).scores(np.ones(_N_COLUMNS + 1)),
        "scikit-learn and NumPy",
        partial(baselines.influence, d.X, d.y, np.ones(_N_COLUMNS)),
    )
    weights = partial(fk.solve_weights, d.influence, [-0.02 * d.influence.shape[1]] * 2)
    yield Entry("solve_weights", weights, "argsort", partial(d.influence.argsort, axis=1))
    yield Entry(
        "most_influential", partial(fk.most_influential, d.scores), "argpartition", lambda: d.scores.argpartition(10)
    )


def _seconds(call: Callable[[], Any]) -> float:
    first = measure.once(call)[1]
    return first if first > _SLOW else measure.seconds(call, 0.05)


def _best_seconds(call: Callable[[], Any]) -> float:
    """With one BLAS thread or with all, whichever is quicker."""
    with threadpool_limits(1):
        alone = _seconds(call)
    return min(alone, _seconds(call))


def run(options: Options) -> Iterator[Record]:
    table: dict[str, Record] = {}
    for setting in SETTINGS[: 1 if options.quick else None]:
        data = Data(setting)
        for entries in (_measuring, _sampling, _training, _postprocessing, _influence):
            for entry in entries(data):
                row = table.setdefault(entry.name, {"call": entry.name, "baseline": entry.baseline})
                seconds = _seconds(entry.ours)
                row[str(setting)] = 1e3 * seconds
                if setting.form == "numpy":
                    row[f"{setting}, ratio"] = seconds / _best_seconds(entry.plain)
    yield from table.values()
