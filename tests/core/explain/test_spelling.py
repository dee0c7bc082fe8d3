import numpy as np
import pytest

from core.explain.spelling import spell_split


@pytest.mark.parametrize(
    ("threshold", "precision", "expected"),
    [
        (151.9999994, "float64", ("151.9999994", True)),
        (151.99999941993914, "float64", ("152", False)),
        (56.00000000929162, "float64", ("56", True)),
        (0.123456789012, "float64", ("0.1234568", False)),
        (43.800003, "float32", ("43.8", True)),
        (151.9999994, "float32", ("152", False)),
        (np.nextafter(152, 0), "float64", ("152", False)),
        ((0.1 + 0.2) / 2, "float64", ("0.15", True)),
        (float(np.float32(0.7)), "float32", ("0.7", True)),
        (1700000000.5, "float64", ("1700000000.5", True)),
        (-0.0, "float32", ("0", True)),
    ],
)
def test_a_threshold_is_spelled_shortly(threshold, precision, expected):
    assert spell_split(threshold, precision, is_date=False) == expected


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_the_spelled_threshold_sends_values_where_the_split_does(precision):
    random, kind = np.random.default_rng(0), np.dtype(precision).type
    for _ in range(500):
        near = round(random.normal() * 10.0 ** random.integers(-2, 8), int(random.integers(4)))
        threshold = near * (1 + random.choice([-1, 0, 1]) * 10.0 ** -random.integers(3, 17))
        text, is_included = spell_split(threshold, precision, is_date=False)
        for digits in range(1, 8):
            value = float(f"{threshold:.{digits}g}")
            shown = value <= float(text) if is_included else value < float(text)
            assert shown == (float(kind(value)) <= threshold)


def test_a_date_just_before_midnight_is_not_rounded_into_the_next_day():
    assert spell_split(45306.5, "float64", is_date=True) == ("2024-01-15", True)
    assert spell_split(np.nextafter(45307, 0), "float64", is_date=True) == ("2024-01-16", False)
