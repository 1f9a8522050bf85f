"""Which learners can be trained fairly in one run, and the code that trains each."""

from collections.abc import Callable

from fairkernel.learners.learner import Learner
from fairkernel.training.boosting import is_booster, train_booster
from fairkernel.training.job import Job, Trained
from fairkernel.training.logistic import is_logistic, train_logistic

Engine = Callable[[Job], Trained]


def engine_for(learner: Learner) -> Engine | None:
    if is_logistic(learner):
        return train_logistic
    return train_booster if is_booster(learner) else None
