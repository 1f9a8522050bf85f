import numpy as np
from numpy.testing import assert_array_equal

from fairkernel.__main__ import main
from fairkernel.datasets import make_biased


def test_adult(adult):
    train, test = adult
    assert (train.X.shape, test.X.shape, len(train.feature_names)) == ((30_162, 102), (15_060, 102), 102)
    assert (train.y.sum(), test.y.sum(), (train.sensitive["sex"] == "Female").sum()) == (7508, 3700, 9782)


def test_generated_data_is_seeded_and_as_biased_as_asked():
    assert_array_equal(make_biased(random_state=3).X, make_biased(random_state=3).X)
    fair, unfair = (make_biased(50_000, bias=bias) for bias in (0.0, 1.0))
    gaps = [
        np.diff(np.bincount(data.sensitive["group"], data.y) / np.bincount(data.sensitive["group"]))[0]
        for data in (fair, unfair)
    ]
    assert abs(gaps[0]) < 0.02 and gaps[1] > 0.1


def test_the_demonstration(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["fairkernel"])
    main()
    lines = capsys.readouterr().out.splitlines()
    figures = {line[:31].strip(): list(map(float, line[31:].split())) for line in lines[3:-2]}
    assert figures["One model, demographic parity"][1] < 0.03
    assert figures["Plain logistic regression"][1] > 0.15 > 0.03 > figures["Reduction, demographic parity"][1]
    assert figures["Influence, equal opportunity"][2] < figures["Plain logistic regression"][2] / 2
    assert figures["Preferential sampling"][1] < 0.05
    assert "compiling" in lines[-1]
