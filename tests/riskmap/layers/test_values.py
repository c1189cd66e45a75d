import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from propagule.errors import InputError
from propagule.network import Node
from propagule.riskmap.grid import Window
from propagule.riskmap.layers.formula import Formula
from propagule.riskmap.layers.seasons import Month, season
from propagule.riskmap.layers.terciles import percentiles, tercile_classes
from tests.riskmap.in_memory import from_array

NAN = np.nan
YEAR = [Month(None, month) for month in range(1, 13)]
SERIES = [Month(year, month) for year in (2019, 2020, 2021) for month in range(1, 13)]


@given(st.lists(st.floats(-1e12, 1e12) | st.sampled_from([0.0, 1.0, 5e-324]), min_size=1), st.integers(1, 5))
def test_streamed_percentiles_are_numpys(values, batches):
    found = percentiles(lambda: np.array_split(np.array(values), batches))
    # Only the last step, between two neighbours, may round differently.
    np.testing.assert_allclose(
        found, np.percentile(values, [33, 67]), rtol=0, atol=1e-14 * max(map(abs, values)) + 1e-300
    )


def test_terciles_hold_their_upper_cut_and_zero_stands_alone():
    node = Node("Road", ("high", "medium", "low", "zero"))
    classes = tercile_classes(node, node.states[::-1], [1, 2])
    found = [node.states[classes.state_of(value)] for value in (0, 1e-30, 1, 1.5, 2, 2.1)]
    assert found == ["zero", "low", "low", "medium", "medium", "high"]
    tied = tercile_classes(node, node.states[::-1], [1, 1])
    assert [node.states[tied.state_of(value)] for value in (1, 1.1)] == ["low", "high"]


def value_of(chosen, values):
    return chosen.of([from_array(np.array([[each]], dtype=float)) for each in values])(Window(0, 0, 1, 1)).item()


def test_a_typical_year_wraps():
    months = range(1, 13)
    assert value_of(season(YEAR, [12, 1, 2], "sum"), months) == 15
    assert value_of(season(YEAR, [12, 1, 2], "mean"), months) == 5
    weighted = value_of(season(YEAR, [12, 1, 2], "day_weighted_mean"), months)
    assert weighted == pytest.approx((12 * 31 + 31 + 2 * 28.25) / 90.25)
    assert np.isnan(value_of(season(YEAR, [12, 1, 2], "sum"), [*range(11), NAN]))
    assert value_of(season(YEAR, months, "mean"), [21] * 12) == 21


@pytest.mark.parametrize("months", [[12, 1, 2], [1, 2, 12]])
def test_december_joins_the_next_january(months):
    chosen = season(SERIES, months, "sum", years=[2020, 2020])
    assert value_of(chosen, range(36)) == 11 + 12 + 13
    every = season(SERIES, months, "sum")
    assert (every.years, every.incomplete) == ((2020, 2021), (2019, 2022))
    assert value_of(every, range(36)) == (36 + 72) / 2


def test_seasons_that_cannot_be_made():
    with pytest.raises(InputError, match="no band for December"):
        season(YEAR[:6], [12, 1], "sum")
    with pytest.raises(InputError, match="several bands for January"):
        season([SERIES[0]] * 31, [1], "sum")
    with pytest.raises(InputError, match="no complete run"):
        season(SERIES, [6], "sum", years=[1990, 1999])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a or b", [0, 1, 1, NAN, 1]),
        ("b and a", [0, 0, 1, 0, NAN]),
        ("not a > 0", [1, 0, 0, NAN, NAN]),
        ("0 < a <= 1", [0, 1, 0, NAN, NAN]),
        ("-a^2 + 2 * 3 - 1", [5, 4, 1, NAN, NAN]),
        ("a / b", [NAN, NAN, 2, NAN, NAN]),
        ("1 / b > 0", [NAN, NAN, 1, NAN, 1]),
        ("where(missing(a), b, max(a, 1.5))", [1.5, 1.5, 2, 0, 1]),
    ],
)
def test_formulas_keep_missing_missing(text, expected):
    layers = {"a": np.array([0, 1, 2, NAN, NAN]), "b": np.array([0.0, 0, 1, 0, 1])}
    np.testing.assert_array_equal(Formula(text).evaluate(layers), expected)


def test_thresholds_are_compared_in_the_layers_own_precision():
    layers = {"single": np.float32([0.7, -0.7]), "kelvin": np.array([300.45, 300.44])}
    assert Formula("single >= 0.7 or single == -0.7").evaluate(layers).tolist() == [1, 1]
    assert Formula("kelvin - 273.15 >= 27.3").evaluate(layers).tolist() == [1, 0]


@pytest.mark.parametrize(
    "text",
    ["a.real", "a[0]", "open('x')", "a & b", "a = 1", "'text'", "lambda: 1", "-" * 900 + "a", "a+" * 1500, "sqrt()"],
)
def test_only_arithmetic_is_a_formula(text):
    with pytest.raises(InputError):
        Formula(text)
