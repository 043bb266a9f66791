"""The benchmark's arithmetic and verdicts."""

import pytest
from figures import Figure, paired_ratio


def test_pairing_cancels_drift_and_ignores_an_outlier():
    plain = [1, 2, 4, 8, 1]
    assert paired_ratio([1.1, 2.2, 4.4, 8.8, 50], plain, plain) == pytest.approx(1.1)


def test_interval_is_students():
    # Mean 3, standard error sqrt(0.5), and t = 2.776 for four degrees of freedom.
    assert Figure("", "ms", samples=[1, 2, 3, 4, 5]).interval == pytest.approx((1.037, 4.963), abs=1e-3)


@pytest.mark.parametrize(
    ("unit", "samples", "verdict"),
    [
        ("x", [1.020, 1.021, 1.022], "holds"),
        ("x", [1.050, 1.053, 1.056], "holds"),  # the interval reaches the limit and is narrow
        ("x", [1.060, 1.061, 1.062], "fails"),
        ("x", [1.03, 1.05, 1.07], "unclear"),
        ("x", [0.90, 0.92, 0.94], "holds, wide"),
        ("x", [1.0], "unclear"),
        ("ms", [1.050, 1.053, 1.056], "unclear"),  # for an amount, reaching the limit is not enough
        ("ms", [0.5, 0.6, 0.7], "holds"),
        ("MiB", [2.0], "fails"),
    ],
)
def test_verdict(unit, samples, verdict):
    assert Figure("", unit, 1.05, samples).verdict == verdict
