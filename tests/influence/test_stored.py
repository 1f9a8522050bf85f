import pickle

import pytest

import fairkernel as fk
from tests.helpers import ROOT


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_format_1_reweigher_has_unscaled_log_odds():
    _, entries = pickle.loads((ROOT / "tests" / "stored" / "format_1.pickle").read_bytes())
    model, _ = entries["reweigher"]
    assert model.log_odds_scale_ == 1.0


def test_an_unfitted_format_1_reweigher_stays_unfitted():
    model = fk.InfluenceReweigher()
    model.__setstate__({"fairkernel_format": 1})
    assert not hasattr(model, "log_odds_scale_")
