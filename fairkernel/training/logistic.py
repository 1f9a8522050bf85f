"""Logistic regression trained under limits."""

from fairkernel.learners.learner import Learner
from fairkernel.training.job import Job, Trained


def is_logistic(learner: Learner) -> bool:
    return False


def train_logistic(job: Job) -> Trained:
    raise NotImplementedError
