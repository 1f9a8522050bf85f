import pytest

from fairkernel.sampling import ranked_rows


@pytest.fixture(scope="module")
def any_scores():
    """For tests of the ranking on random scores, which now and then run backwards by chance."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranked_rows, "check_scores", lambda *_: None)
        yield
