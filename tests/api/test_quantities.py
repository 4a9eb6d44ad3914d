import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtide.api.quantities import parse_quantity, quantity


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("7", 7),
        ("+.5", 0.5),
        ("-2.", -2),
        ("9m", 0.009),
        ("3u", 3e-6),
        ("3n", 3e-9),
        ("1.5k", 1500),
        ("2M", 2e6),
        ("1E", 1e18),
        ("1E3", 1000),
        ("5e-2", 0.05),
        ("1Ki", 1024),
        ("1.5Gi", 3 * 2**29),
        (0.00001, 1e-5),
        (4, 4),
        ("1e999", float("inf")),
    ],
)
def test_a_quantity_is_read_as_kubernetes_reads_it(text, number):
    assert parse_quantity(text) == number


@pytest.mark.parametrize(
    "text",
    ["", ".", "m", "1 ", "1K", "1ki", "1GB", "1e3Ki", "1_0", "٣", "nan", "1" * 101, True],
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text)


@pytest.mark.parametrize(
    ("number", "text"),
    [(0, "0"), (5.0, "5"), (0.05, "50m"), (-1.5, "-1500m"), (1e-4, "0"), (1e308, "9" + "0" * 15)],
)
def test_a_number_is_written_in_thousandths(number, text):
    assert quantity(number) == text


@given(st.integers(-(10**12), 10**12))
def test_what_is_written_reads_back(thousandths):
    assert parse_quantity(quantity(thousandths / 1000)) == thousandths / 1000
