import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtide.api.durations import parse_duration

UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}


@pytest.mark.parametrize(("text", "want"), [("0", 0), ("1m30s", 90), (" +.5h ", 1800), ("1.s", 1)])
def test_go_durations_are_seconds(text, want):
    assert parse_duration(text) == want


@pytest.mark.parametrize("text", ["", "5", "-1s", "1d", "1 s", "1e3s", "٣s", "3000000h", "1s" * 99])
def test_anything_else_is_refused_with_a_fix(text):
    with pytest.raises(ValueError, match=r"^use a duration"):
        parse_duration(text)


@given(st.lists(st.tuples(st.integers(0, 9999), st.sampled_from([*UNITS])), min_size=1, max_size=6))
def test_parts_add_up(parts):
    text = "".join(f"{number}{unit}" for number, unit in parts)
    assert parse_duration(text) == pytest.approx(sum(n * UNITS[unit] for n, unit in parts))


@given(st.text("0123456789.+-hmsnuµe \n") | st.text())
def test_any_text_is_a_duration_or_is_refused(text):
    try:
        assert 0 <= parse_duration(text) < math.inf
    except ValueError as error:
        assert str(error).startswith("use a duration")
