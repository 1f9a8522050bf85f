import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from fairkernel.datasets import load_adult, make_biased

settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def adult():
    return load_adult()


@pytest.fixture(scope="session")
def biased():
    """X, y and two groups with a selection gap near 0.3."""
    data = make_biased(4000, 5, bias=1.5)
    for array in (data.X, data.y, data.sensitive["group"]):
        array.setflags(write=False)  # so that any test in which we write to an input fails
    return data.X, data.y, data.sensitive["group"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)
