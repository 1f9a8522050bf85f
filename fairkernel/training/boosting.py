"""A booster trained under limits."""

from fairkernel.learners.learner import Learner
from fairkernel.training.job import Job, Trained


def is_booster(learner: Learner) -> bool:
    return False


def train_booster(job: Job) -> Trained:
    raise NotImplementedError
