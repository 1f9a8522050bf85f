"""A Pipeline's first steps, fitted so that they accept every row and learn no held-out label."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from fairkernel.arrays import Array
from fairkernel.data.features import spare_copy, take_rows
from fairkernel.data.shards import InMemory
from fairkernel.learners.arguments import FitParams, for_rows
from fairkernel.learners.copies import fresh_copy, settings_of
from fairkernel.learners.size import ignores_targets

Steps = list[tuple[str, Any]]


@dataclass(frozen=True)
class Front:
    """The unfitted steps, and the keywords of `fit` for them, each named `step__keyword`."""

    steps: Steps
    params: FitParams

    def fit(self, X: Any, y: Any) -> tuple[Steps, Any]:
        """Fitted copies of the steps, and X after them."""
        if not self.steps:
            return [], X
        pipeline = self._pipeline()
        with config_context(enable_metadata_routing=False):
            features = pipeline.fit_transform(spare_copy(X), y, **self.params)
        return pipeline.steps[:-1], features

    def fit_on(self, train: Array, X: Any, y: Any) -> tuple[Steps, Any]:
        """As `fit`, on these rows alone."""
        params = for_rows(self.params, InMemory(train), len(y))
        return Front(self.steps, params).fit(take_rows(X, train), take_rows(y, train))

    def fit_for_fold(self, train: Array, X: Any, y: Any) -> tuple[Steps, Any]:
        """As `fit_on`, but leading steps that ignore y see all rows, and encoders after them all rows' categories."""
        leading = list(takewhile(lambda named: ignores_targets(named[1]), self.steps))
        names = dict(leading)
        leading_params = {key: value for key, value in self.params.items() if key.partition("__")[0] in names}
        other_params = {key: value for key, value in self.params.items() if key not in leading_params}
        fitted, X = Front(leading, leading_params).fit(X, y)
        others = Front(self.steps[len(leading) :], other_params)._with_categories_of(X, y)
        fitted_others, features = others.fit_on(train, X, y)
        return fitted + fitted_others, features

    def _with_categories_of(self, X: Any, y: Any) -> "Front":
        pipeline = self._pipeline()
        paths = [path for path, part in settings_of(pipeline).items() if _refuses_new_categories(part)]
        if not paths:
            return self
        fitted = Pipeline(self.fit(X, y)[0])
        for path in paths:
            if hasattr(encoder := _fitted_part(fitted, path), "categories_"):  # it may have been given no columns
                pipeline.set_params(**{f"{path}__categories": encoder.categories_})
        return Front(pipeline.steps[:-1], self.params)

    def _pipeline(self) -> Pipeline:
        return Pipeline([*((name, fresh_copy(step)) for name, step in self.steps), ("no last step", "passthrough")])


def _refuses_new_categories(part: Any) -> bool:
    return isinstance(part, OneHotEncoder | OrdinalEncoder) and part.handle_unknown == "error"


def _fitted_part(fitted: Any, path: str) -> Any:
    for name in path.split("__"):
        parts = getattr(fitted, "named_transformers_", None) or settings_of(fitted)  # a ColumnTransformer fits copies
        fitted = parts[name]
    return fitted
