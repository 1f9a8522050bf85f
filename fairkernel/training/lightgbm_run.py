"""A run of `LGBMClassifier`, and the ordinary binary model that is made of it."""

import math
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.learners.boosters import (
    lightgbm_features,
    lightgbm_given,
    lightgbm_resolved,
    lightgbm_setting,
    shown_to_metric,
)
from fairkernel.learners.copies import fresh_copy
from fairkernel.learners.evaluation import TrainingSet
from fairkernel.learners.learner import Learner
from fairkernel.training.booster_run import BoosterRun, Schedule
from fairkernel.training.finish import Candidate
from fairkernel.training.job import Job
from fairkernel.training.lightgbm_metrics import listed_metrics, on_chances, on_ranks

_NEED_OWN_OBJECTIVE = "sigmoid", "pos_bagging_fraction", "neg_bagging_fraction"  # unless they are 1
_HELD = "held-out rows of the limits"
_SCALED_LINES = re.compile(r"^(leaf_value|internal_value|leaf_const|leaf_coeff)=(.*)$", re.MULTILINE)


class LightGBMRun:
    @staticmethod
    def takes(learner: Learner) -> bool:
        settings = learner.last.get_params()
        resolved = lightgbm_resolved(settings, "boosting", *_NEED_OWN_OBJECTIVE)
        return (
            all(str(objective).lower() == "binary" for objective in lightgbm_given(settings, "objective").values())
            and resolved["boosting"] == "gbdt"
            and all(float(resolved[name]) == 1 for name in _NEED_OWN_OBJECTIVE)
            and learner.params.get("init_model") is None
        )

    def __init__(self, job: Job) -> None:
        import lightgbm

        self._library: Any = lightgbm
        self._job = job
        self._settings = settings = job.learner.learner.last.get_params()
        self._resolved = lightgbm_resolved(
            settings, "learning_rate", "boost_from_average", "is_unbalance", "scale_pos_weight"
        )
        schedule = Schedule(
            n_rounds=lightgbm_setting(settings | {"n_estimators": None}, "num_iterations", settings["n_estimators"]),
            learning_rate=float(self._resolved["learning_rate"]),
            is_monotone=bool(lightgbm_given(settings, "monotone_constraints")),
            start=self._start,
        )
        self.run = BoosterRun(job, schedule)
        self._callbacks = self._own_callbacks()
        fit_params = job.part.fit_params
        evaluates = any(fit_params.get(name) is not None for name in ("eval_set", "eval_X"))
        self._metrics = listed_metrics(settings, fit_params.get("eval_metric")) if evaluates else []
        self._names, self._training_name = self._evaluation_names()
        self._booster: Any = None
        self._held: Any = None
        self._fitted: Any = None

    def train(self) -> None:
        # Plain functions, because LightGBM copies its settings deeply and would copy the object behind a method.
        def objective(labels: Array, scores: Array) -> tuple[Array, Array]:
            return self.run.derivatives(scores + self.run.start, self._held_scores(), self._booster.current_iteration())

        def before(env: Any) -> None:
            self._before_round(env)

        def after(env: Any) -> None:
            self._after_round(env)

        vars(before)["before_iteration"] = True
        part = self._job.part
        learner = self._job.learner
        metrics = on_chances(self._metrics, self.run.start, self._settings)
        fit_params = {"callbacks": [before, after], "eval_metric": metrics, "eval_names": self._names}
        changes = learner.switch_off | dict.fromkeys(
            lightgbm_given(self._settings, "num_iterations"), self.run.most_rounds
        )
        changes |= dict.fromkeys(lightgbm_given(self._settings, "objective") | {"objective": None}, objective)
        changes |= {"metric": on_ranks(self._metrics) or "None", "early_stopping_round": 0}
        part = replace(part, fit_params=part.fit_params | fit_params)
        self._fitted = learner.fit_labels(part, part.cells.labels, part.cells.weights, changes)

    def export(self, candidate: Candidate) -> Any:
        scales, shift = self.run.edits(candidate)
        text = self._fitted.booster_.model_to_string(num_iteration=candidate.n_rounds)
        booster = self._library.Booster(model_str=_binary_model(text, scales, shift + self.run.start))
        model = fresh_copy(self._job.learner.learner.last)
        unfitted = {*self._fitted.get_params(), "_other_params", "_class_weight"}
        vars(model).update({name: value for name, value in vars(self._fitted).items() if name not in unfitted})
        model._objective = "binary"
        model._Booster = booster
        model._best_iteration = booster.best_iteration = candidate.n_rounds if self.run.stopped_early else 0
        model._best_score = booster.best_score = {}
        for name, curves in model._evals_result.items():
            model._best_score[name] = {metric: curve[candidate.n_rounds - 1] for metric, curve in curves.items()}
        return model

    def _start(self, label_costs: Array, label_totals: Array) -> float:
        """LightGBM starts from the labels' log-odds, without the weights of `is_unbalance` and `scale_pos_weight`."""
        if self._resolved["boost_from_average"] == "0":
            return 0.0
        is_unbalanced = self._resolved["is_unbalance"] == "1"
        tilt = label_totals[0] / label_totals[1] if is_unbalanced else float(self._resolved["scale_pos_weight"])
        return math.log(label_costs[1] / label_costs[0] / tilt)

    def _evaluation_names(self) -> tuple[list[str], str]:
        """Those of a plain fit, and the name of the training rows among them, which early stopping passes over."""
        params = self._job.learner.learner.params
        given = params.get("eval_names") or []
        names = [given] if isinstance(given, str) else list(given)
        training = "training"
        for place, pair in enumerate(params.get("eval_set") or []):
            if place == len(names):
                names.append(training if isinstance(pair, TrainingSet) else f"valid_{place}")
            if isinstance(pair, TrainingSet):
                training = names[place]
        return names, training

    def _own_callbacks(self) -> list[Any]:
        callbacks = list(self._job.part.fit_params.get("callbacks") or [])
        if (patience := lightgbm_setting(self._settings, "early_stopping_round", 0)) > 0:
            stopper = self._library.early_stopping(
                patience,
                first_metric_only=self._settings.get("first_metric_only", False),
                verbose=lightgbm_setting(self._settings, "verbosity", 1) > 0,
                min_delta=self._settings.get("early_stopping_min_delta", 0.0),
            )
            callbacks.append(stopper)
        return sorted(callbacks, key=lambda callback: getattr(callback, "order", -1))

    @property
    def _measured_X(self) -> Any:
        return lightgbm_features(self._job.part.measured.whole().X)

    def _before_round(self, env: Any) -> None:
        if env.iteration == env.begin_iteration:
            self._booster = env.model.set_train_data_name(self._training_name)
            # The objective is none already. Setting it again fails if no column can be split.
            env.model._Booster__set_objective_to_none = True
            if self.run.holds_out:
                labels = self._job.part.measured.whole().cells.labels
                labels = labels if self.run.sign > 0 else 1 - labels
                train_set = env.model.train_set
                self._held = train_set.create_valid(self._measured_X, labels, params=train_set.params)
                env.model.add_valid(self._held, _HELD)
        self._call_back(env, before=True)

    def _after_round(self, env: Any) -> None:
        results = env.evaluation_result_list
        results[:] = sorted((result for result in results if result[0] != _HELD), key=self._own_order(results))
        if self.run.is_done:  # before this round began. Raising here also keeps the round out of `evals_result_`
            raise self._library.callback.EarlyStopException(env.iteration, results)
        self._call_back(env, before=False)

    def _own_order(self, results: list[Any]) -> Any:
        """The order of a plain fit, on which `first_metric_only` rests."""
        sets = [result[0] for result in results]
        places = {metric: place for place, metric in enumerate(self._metrics) if isinstance(metric, str)}
        return lambda result: (sets.index(result[0]), places.get(result[1], len(places)))

    def _call_back(self, env: Any, *, before: bool) -> None:
        """The user's callbacks see the run that was asked for, without its extra rounds."""
        n_rounds = self.run.schedule.n_rounds
        if not self._callbacks or env.iteration >= n_rounds or self.run.stopped_early:
            return
        env = self._library.callback.CallbackEnv(
            env.model, env.params, env.iteration, env.begin_iteration, n_rounds, env.evaluation_result_list
        )
        try:
            for callback in self._callbacks:
                if getattr(callback, "before_iteration", False) == before:
                    callback(env)
        except self._library.callback.EarlyStopException as stop:
            self.run.stop_early(min(stop.best_iteration + 1, env.model.current_iteration()), self._scores_after)

    def _scores_after(self, n_rounds: int) -> Array:
        scores = self._booster.predict(self._measured_X, raw_score=True, num_iteration=n_rounds)
        return np.asarray(scores + self.run.start)

    def _held_scores(self) -> Array | None:
        if self._held is None:
            return None
        return shown_to_metric(partial(self._booster.eval, self._held, _HELD)) + self.run.start


def _binary_model(text: str, scales: Array, shift: float) -> str:
    """The model text with its trees scaled, `shift` added to the first, and the binary objective named."""
    head, *trees = text.split("\nTree=")
    for place, scale in enumerate(scales):
        if place == 0 or scale != 1:
            trees[place] = _edited_tree(trees[place], scale, shift if place == 0 else 0.0)
    stale = "tree_sizes=", "objective="
    lines = [line for line in head.split("\n") if not line.startswith(stale)]
    place = next(place for place, line in enumerate(lines) if line.startswith("feature_names="))
    lines.insert(place, "objective=binary sigmoid:1")
    trees[-1] = trees[-1].replace("[objective: custom]", "[objective: binary]")
    return "\nTree=".join(["\n".join(lines), *trees])


def _edited_tree(tree: str, scale: float, shift: float) -> str:
    def edited(line: re.Match[str]) -> str:
        added = 0.0 if line[1] == "leaf_coeff" else shift
        return f"{line[1]}=" + " ".join(repr(float(scale * float(value) + added)) for value in line[2].split())

    return _SCALED_LINES.sub(edited, tree)
