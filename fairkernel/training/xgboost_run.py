"""A run of `XGBClassifier`, and the ordinary binary model that is made of it."""

import copy
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from scipy.special import expit, logit

from fairkernel.arrays import Array
from fairkernel.learners.boosters import xgboost_base_score, xgboost_learning_rate
from fairkernel.learners.copies import fresh_copy
from fairkernel.learners.learner import Learner
from fairkernel.training.booster_run import BoosterRun, Schedule
from fairkernel.training.finish import Candidate
from fairkernel.training.job import Job

_LEAST_CHANCE = 1e-7  # of a label at the start: 1 less this is still under 1 in single precision
_COUNT_BYTES = 8  # of an array's length in UBJSON
_NO_CHILD = -1
_CATEGORY_NAMES = re.compile(rb"\x04cats\{.*?\x12gbtree_model_param", re.DOTALL)  # in UBJSON, up to the next key


class XGBoostRun:
    @staticmethod
    def takes(learner: Learner) -> bool:
        settings = learner.last.get_params()
        return (
            settings["objective"] == "binary:logistic"
            and settings["booster"] in (None, "gbtree")
            and not any(float(settings.get(name) or 0) for name in ("rate_drop", "one_drop"))
            and settings.get("multi_strategy") in (None, "one_output_per_tree")
            and learner.params.get("xgb_model") is None
        )

    def __init__(self, job: Job) -> None:
        import xgboost

        self._library: Any = xgboost
        self._job = job
        last = job.learner.learner.last
        self._settings = settings = last.get_params()
        schedule = Schedule(
            n_rounds=last.get_num_boosting_rounds(),
            learning_rate=xgboost_learning_rate(settings),
            is_monotone=settings["monotone_constraints"] is not None,
            start=self._start,
        )
        self.run = BoosterRun(job, schedule)
        self._callbacks = copy.deepcopy(list(settings["callbacks"] or []))
        if settings["early_stopping_rounds"]:
            self._callbacks.append(xgboost.callback.EarlyStopping(rounds=settings["early_stopping_rounds"]))
        self._held = self._measured_matrix() if self.run.holds_out else None
        self._booster: Any = None
        self._fitted: Any = None

    def train(self) -> None:
        def objective(labels: Array, scores: Array, sample_weight: Array | None = None) -> tuple[Array, Array]:
            return self.run.derivatives(scores, self._held_scores(), self._booster.num_boosted_rounds())

        hooks: dict[str, Callable[..., Any]] = {
            "before_training": self._begin,
            "before_iteration": self._before,
            "after_iteration": self._after,
            "after_training": self._end,
        }
        methods = {name: staticmethod(hook) for name, hook in hooks.items()}
        callback = type("Hooks", (self._library.callback.TrainingCallback,), methods)()
        changes = {
            "objective": objective,
            "n_estimators": self.run.most_rounds,
            "base_score": float(expit(self.run.start)),
            "callbacks": [callback],
            "early_stopping_rounds": None,
            "eval_metric": _on_scores(self._settings["eval_metric"]),
        }
        part = self._job.part
        learner = self._job.learner
        self._fitted = learner.fit_labels(part, part.cells.labels, part.cells.weights, learner.switch_off | changes)

    def export(self, candidate: Candidate) -> Any:
        whole = self._fitted.get_booster()
        booster = whole[: candidate.n_rounds]
        scales, shift = self.run.edits(candidate)
        has_categories = "c" in (whole.feature_types or ())
        if shift or (scales != 1).any() or has_categories:
            settings = booster.save_config()
            edited = _edited_model(booster.save_raw("ubj"), scales, shift)
            booster.load_model(_with_category_names(edited, whole.save_raw("ubj")) if has_categories else edited)
            booster.load_config(settings)
        model = fresh_copy(self._job.learner.learner.last)
        unfitted = {*self._fitted.get_params(), "kwargs"}
        vars(model).update({name: value for name, value in vars(self._fitted).items() if name not in unfitted})
        model._Booster = booster
        booster.set_attr(**whole.attributes() | self._best_round(candidate.n_rounds - 1))
        return model

    def _start(self, label_costs: Array, label_totals: Array) -> float:
        """The costs hold `scale_pos_weight` already, and XGBoost applies it again."""
        tilt = float(self._settings["scale_pos_weight"] or 1)
        chance = xgboost_base_score(self._settings, label_costs / [1, tilt])
        return float(logit(np.clip(chance, _LEAST_CHANCE, 1 - _LEAST_CHANCE)))

    def _best_round(self, kept: int) -> dict[str, str]:
        """Early stopping's attributes, moved to the round that is kept. It watched the curve that has its score."""
        attributes = self._fitted.get_booster().attributes()
        if "best_iteration" not in attributes:
            return {}
        best, score = int(attributes["best_iteration"]), float(attributes.get("best_score", "nan"))
        curves = [curve for of_set in getattr(self._fitted, "evals_result_", {}).values() for curve in of_set.values()]
        watched = [curve for curve in curves if curve[best] == score]
        return {"best_iteration": str(kept)} | ({"best_score": str(watched[-1][kept])} if watched else {})

    def _measured_matrix(self) -> Any:
        settings = {name: self._settings[name] for name in ("missing", "enable_categorical", "feature_types")}
        return self._library.DMatrix(self._job.part.measured.whole().X, nthread=self._settings["n_jobs"], **settings)

    def _held_scores(self) -> Array | None:
        """XGBoost caches a matrix's scores, so only the newest trees are run."""
        if self._held is None:
            return None
        return np.asarray(self._booster.predict(self._held, output_margin=True, validate_features=False))

    def _scores_after(self, n_rounds: int) -> Array:
        options = {"output_margin": True, "validate_features": False, "iteration_range": (0, n_rounds)}
        return np.asarray(self._booster.predict(self._measured_matrix(), **options))

    def _begin(self, model: Any) -> Any:
        for callback in self._callbacks:
            model = callback.before_training(model)
        self._booster = model
        return model

    def _end(self, model: Any) -> Any:
        """The run chooses the rounds to keep, so a model that a callback cuts short is not taken."""
        for callback in self._callbacks:
            callback.after_training(model)
        return model

    def _before(self, booster: Any, epoch: int, log: Any) -> bool:
        return self._call_back(epoch, lambda callback: callback.before_iteration(booster, epoch, log))

    def _after(self, booster: Any, epoch: int, log: Any) -> bool:
        if self.run.is_done:  # before this round began, so it has no place in `evals_result_`
            for curves in log.values():
                for curve in curves.values():
                    curve.pop()
        return self._call_back(epoch, lambda callback: callback.after_iteration(booster, epoch, log))

    def _call_back(self, epoch: int, call: Callable[[Any], bool]) -> bool:
        """Whether to stop. The user's callbacks see the run that was asked for, without its extra rounds."""
        run = self.run
        if self._callbacks and epoch < run.schedule.n_rounds and not (run.is_done or run.stopped_early):
            stops = any(map(call, self._callbacks))
            best = self._booster.attr("best_iteration")
            is_last = self._booster.num_boosted_rounds() == run.schedule.n_rounds
            if stops or (is_last and best is not None):
                run.stop_early(None if best is None else int(best) + 1, self._scores_after)
        return run.is_done


def _on_scores(metric: Any) -> Any:
    """Beside a custom objective, XGBoost gives a user's metric log-odds in place of probabilities."""
    if isinstance(metric, list | tuple):
        return [_on_scores(item) for item in metric]
    if not callable(metric):
        return metric

    @wraps(metric)
    def on_scores(labels: Array, scores: Array, **weights: Any) -> Any:
        return metric(labels, expit(scores), **weights)

    return on_scores


def _with_category_names(sliced: bytearray, whole: bytearray) -> bytearray:
    """From version 3.1 XGBoost recodes each batch by the categories' names, which a slice of a booster has lost."""
    names = _CATEGORY_NAMES.search(whole)
    return sliced if names is None else bytearray(_CATEGORY_NAMES.sub(lambda _: names[0], sliced, count=1))


def _edited_model(model: bytearray, scales: Array, shift: float) -> bytearray:
    """The UBJSON model with each round's leaves scaled, and `shift` added to those of the first tree."""
    values = _arrays(model, b"split_conditions[$d#L", ">f4")  # which are a leaf's value
    children = _arrays(model, b"left_children[$l#L", ">i4")
    if not values or len(values) != len(children) or len(values) % len(scales):
        raise RuntimeError("This version of XGBoost stores its trees in a form that fairkernel does not know.")
    tree_scales = np.repeat(scales, len(values) // len(scales))
    for place in np.flatnonzero(tree_scales != 1):
        values[place][children[place] == _NO_CHILD] *= tree_scales[place]
    values[0][children[0] == _NO_CHILD] += shift
    return model


def _arrays(model: bytearray, key: bytes, dtype: str) -> list[Array]:
    """Writable views of the typed arrays under this key, one for each tree. Parsing JSON would cost many rounds."""
    views = []
    for found in re.finditer(re.escape(key), model):
        first = found.end() + _COUNT_BYTES
        views.append(np.frombuffer(model, dtype, int.from_bytes(model[found.end() : first], "big"), first))
    return views
