from functools import partial

import numpy as np
import pytest

import fairkernel as fk


@pytest.mark.filterwarnings("error::fairkernel.FairnessWarning")
@pytest.mark.parametrize("measure", [fk.assess, fk.audit, partial(fk.assess_many, cutoffs=[0.5])])
def test_the_other_labels_column_is_named(rng, measure):
    chances = rng.random(2000)
    y = np.where(rng.random(2000) < chances, "approved", "refused")
    rows = {"sensitive_features": np.arange(2000) % 2, "pos_label": "approved"}
    measure(y, y_score=chances, **rows)
    with pytest.warns(fk.FairnessWarning, match=r"positive label 'approved' score lower than the rest \(AUC 0\.1"):
        measure(y, y_score=1 - chances, **rows)
