"""Our reduction with its default validation, which measures on held-out rows where the learner may overfit."""

from functools import partial

from bench.adapters import fairkernel

reduction = partial(fairkernel.reduction, validation="auto")
