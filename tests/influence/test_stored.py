import fairkernel as fk


def test_an_unfitted_format_1_reweigher_stays_unfitted():
    model = fk.InfluenceReweigher()
    model.__setstate__({"fairkernel_format": 1})
    assert not hasattr(model, "log_odds_scale_")
