"""What a fitted model offers the judge: its expected decisions, its scores and its number of fits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.bench.calling import call_with_groups, library_of
from fairkernel.bench.judge import Fitted, Rows
from fairkernel.learners.copies import estimators_within
from fairkernel.postprocessing.postprocessor import FairPostprocessor
from fairkernel.rules.cutoff_classifier import transformed

_FIT_COUNTS = "n_fits_", "n_oracle_calls_"  # ours and Fairlearn's
_LEARNER_LIBRARIES = "sklearn", "lightgbm", "xgboost", "catboost"


def _unwrapped(model: Any) -> tuple[list[Any], Any]:
    """The transformers and the final model inside Pipelines and searches, which hide its other methods."""
    if hasattr(model, "best_estimator_"):
        return _unwrapped(model.best_estimator_)
    if not hasattr(model, "steps"):
        return [], model
    *front, last = (step for _, step in model.steps)
    transformers = [step for step in front if hasattr(step, "transform") and not hasattr(step, "fit_resample")]
    inner, final = _unwrapped(last)
    return transformers + inner, final


def count_fits(model: Any, *, was_fitted_once: bool) -> int | None:
    """None unless it is known: a wrapper or a function may have fitted its learner any number of times."""
    while hasattr(model, "steps") and not hasattr(model, "n_fits_"):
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
    values = np.asarray(output)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"{source} must give one number for each of {n_rows} rows; got the shape {values.shape}.")
    values = values.astype(float).reshape(n_rows)
    if np.isnan(values).any():
        raise ValueError(f"{source} gave NaN.")
    return values


def _reader(function: Callable[..., Any], transformers: list[Any], source: str) -> Callable[[Rows], Array]:
    has_both_labels = source in ("predict_proba", "_pmf_predict")

    def read(rows: Rows) -> Array:
        output = call_with_groups(function, transformed(transformers, rows.X), groups=rows.groups)
        if has_both_labels and np.shape(output)[1:] == (2,):
            output = np.asarray(output)[:, 1]
        return _one_per_row(output, len(rows.groups), source)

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


def _first_method(model: Any, *names: str) -> str | None:
    return next((name for name in names if hasattr(model, name)), None)


def read_model(model: Any, n_fits: int | None) -> Fitted:
    """From a fitted estimator, or from a function that decides."""
    transformers, final = _unwrapped(model)
    deciding = _first_method(final, "decision_proba", "_pmf_predict", "predict")
    if deciding is None:
        if not callable(model):
            raise TypeError(f"A method must give a model with predict, or a function; got a {type(model).__name__}.")
        return Fitted(_decider(model, [], "The function"), n_fits)
    # AIF360's reduction wraps Fairlearn's, and its predict_proba is the chance of a decision.
    if hasattr(getattr(final, "model_", None), "_pmf_predict") and library_of(final) == "aif360":
        return Fitted(_decider(final.predict_proba, transformers, "predict_proba"), final.model_.n_oracle_calls_)
    scoring = _first_method(final, "decision_function", "predict_proba")
    scores = None if scoring is None else _reader(getattr(final, scoring), transformers, scoring)
    return Fitted(_decider(getattr(final, deciding), transformers, deciding), n_fits, scores)
