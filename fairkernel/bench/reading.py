"""What a fitted model offers the judge: its expected decisions, its scores and its number of fits."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from fairkernel.arrays import Array
from fairkernel.bench.calling import call_with_groups, definer_of, library_of, predicts_as_wrapper, takes_groups
from fairkernel.bench.judge import Fitted, Rows
from fairkernel.data.columns import library
from fairkernel.learners.copies import estimators_within
from fairkernel.postprocessing.postprocessor import FairPostprocessor

_FIT_COUNTS = "n_fits_", "n_oracle_calls_"  # ours and Fairlearn's
_LEARNER_LIBRARIES = "sklearn", "lightgbm", "xgboost", "catboost"


def _transformers(steps: list[tuple[str, Any]]) -> list[Any]:
    """Those of a Pipeline's steps that act on new rows, with inner Pipelines opened."""
    found = []
    for _, step in steps:
        if type(step) is Pipeline:
            found += _transformers(step.steps)
        elif hasattr(step, "transform") and not hasattr(step, "fit_resample"):
            found.append(step)
    return found


def _unwrapped(model: Any) -> tuple[list[Any], Any]:
    """The transformers and the final model inside Pipelines and searches, which hide its other methods."""
    if type(model) is FrozenEstimator:
        return _unwrapped(model.estimator)
    if not predicts_as_wrapper(model):  # a `predict` of the user's own may do anything with what it holds
        return [], model
    if "best_estimator_" in vars(model):
        return _unwrapped(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return [], model
    inner, final = _unwrapped(model.steps[-1][1])
    return _transformers(model.steps[:-1]) + inner, final


def count_fits(model: Any, *, was_fitted_once: bool) -> int | None:
    """None unless it is known: a wrapper or a function may have fitted its learner any number of times."""
    while isinstance(model, Pipeline) and not hasattr(model, "n_fits_"):
        was_fitted_once &= not any(hasattr(step, "fit_resample") for _, step in model.steps)  # a sampler may fit too
        model = model.steps[-1][1]
    for name in _FIT_COUNTS:
        if (count := getattr(model, name, None)) is not None:
            return int(count)
    if isinstance(model, FairPostprocessor) and was_fitted_once and not model.prefit:
        return len(model.estimators_)
    is_learner = library_of(model) in _LEARNER_LIBRARIES and not type(model).__name__.endswith("CV")
    return 1 if was_fitted_once and is_learner and len(list(estimators_within(model))) == 1 else None


def _one_per_row(output: Any, n_rows: int, source: str) -> Array:
    try:
        values = np.asarray(output).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{source} must give a number for every row, such as 0 or 1: {error}") from None
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"{source} must give one number for each of {n_rows} rows; got the shape {values.shape}.")
    values = values.reshape(n_rows)
    if np.isnan(values).any() or (isinstance(output, np.ma.MaskedArray) and output.mask.any()):
        raise ValueError(f"{source} gave NaN or masked entries.")
    return values


def _index_of(value: Any) -> Any:
    return getattr(value, "index", None) if library(value) == "pandas" else None


def _require_order(value: Any, given: Any, source: str) -> None:
    """Results are matched by position. An index shows if a groupby or a sort has moved them."""
    index = _index_of(value)
    if index is None or (given is not None and index.equals(given)):
        return
    labels = index.tolist()
    for expected in (list(range(len(labels))), [] if given is None else given.tolist()):
        if labels != expected and Counter(labels) == Counter(expected):
            raise ValueError(f"{source} put the rows in another order, as their pandas index shows. Keep that of X.")


def _reader(function: Callable[..., Any], transformers: list[Any], source: str) -> Callable[[Rows], Array]:
    has_both_labels = source in ("predict_proba", "_pmf_predict")

    def read(rows: Rows) -> Array:
        X = rows.X
        index = _index_of(X)
        for transformer in transformers:
            X = call_with_groups(transformer.transform, X, groups=rows.groups)
        output = call_with_groups(function, X, groups=rows.groups)
        _require_order(output, index, source)
        if _index_of(output) is None:
            _require_order(rows.X, index, source)  # it may have been sorted in place
        if has_both_labels and np.shape(output)[1:] == (2,):
            output = np.asarray(output)[:, 1]
        return _one_per_row(output, len(rows.y), source)

    return read


def _decider(function: Callable[..., Any], transformers: list[Any], source: str) -> Callable[[Rows], Array]:
    read = _reader(function, transformers, source)

    def chances(rows: Rows) -> Array:
        values = read(rows)
        if source == "predict" and not np.isin(values, (0, 1)).all():
            raise ValueError("predict must give the labels that fit was given, 0 and 1.")
        rounded = values.round(6)  # a mixture's weights may add up to a little over 1
        if rounded.min() < 0 or rounded.max() > 1:
            raise ValueError(f"{source} must give decisions, 0 or 1, or chances between them.")
        return values.clip(0, 1)

    return chances


def _deciding_method(model: Any) -> str | None:
    """Chances that a model inherits, or borrows from one that it wraps, are not those of its own `predict`."""
    names = [name for name in ("decision_proba", "_pmf_predict", "predict") if hasattr(model, name)]
    return min(names, key=lambda name: definer_of(model, name)[0], default=None)


def read_model(model: Any, n_fits: int | None) -> Fitted:
    """From a fitted estimator, or from a function that decides."""
    transformers, final = _unwrapped(model)
    deciding = _deciding_method(final)
    if deciding is None:
        if not callable(model):
            raise TypeError(f"A method must give a model with predict, or a function; got a {type(model).__name__}.")
        return Fitted(_decider(model, [], "The function"), n_fits, needs_groups=takes_groups(model))
    is_blind = isinstance(final, FairPostprocessor) and not final.use_groups  # it takes the groups, and ignores them
    needs_groups = takes_groups(getattr(final, deciding)) and not is_blind
    needs_groups |= any(takes_groups(transformer.transform) for transformer in transformers)
    # AIF360's reduction wraps Fairlearn's, and its predict_proba is the chance of a decision.
    if hasattr(getattr(final, "model_", None), "_pmf_predict") and library_of(final) == "aif360":
        chances = _decider(final.predict_proba, transformers, "predict_proba")
        return Fitted(chances, final.model_.n_oracle_calls_, needs_groups=needs_groups)
    scoring = next((name for name in ("decision_function", "predict_proba") if hasattr(final, name)), None)
    scores = None if scoring is None else _reader(getattr(final, scoring), transformers, scoring)
    return Fitted(_decider(getattr(final, deciding), transformers, deciding), n_fits, scores, needs_groups)
