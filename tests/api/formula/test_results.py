"""What formulas compute."""

import math
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from jobtide.api.scaledobject.formula import FormulaError, parse_formula

VALUES = {"a": 12.0, "b": 3.0, "c": 0.0, "d": 2.5, "my-q": 7.0, "down": None}
SUNDAY = datetime(2024, 3, 10, 14, 5, 9, tzinfo=UTC).timestamp()
PAGE = Path(__file__).parents[3] / "docs/reference/formulas.md"


def result(text, now=SUNDAY, **values):
    return parse_formula(text, VALUES).evaluate(VALUES | values, now)


SHAPES = {
    "a + b": 15,
    "(a + b) / 2": 7.5,
    "a * 2 + b * 0.1": 24.3,
    "a - 1": 11,
    "a-b": 9,
    "max(a, b / 1000)": 12,
    "max(a, b) + ceil((c + d) / 10)": 13,
    "min(100, a)": 12,
    "max(0, -a)": 0,
    "a > b ? a : b": 12,
    "c > 0 ? max(b, c) : b": 3,
    "c < 2 ? c + b >= 2 ? 5 : 10 : 0": 5,
    "if (max([a, b]) > 0) { max([a, b]) } else { c }": 12,
    "if a > 20 { 1 } else if a > 10 { 2 } else { 3 }": 2,
    "d <= 0 ? 0 :\n  d >= 20 ? 4 :\n  d < 2.8 ? -1 : 0\n": -1,
    "(b == 3 && a > 10) ? 2.0 : (a < 1 ? 0.5 : 1.0)": 2,
    "count([a, b, c], {# > 1}) > 1 ? 5 : 0": 5,
    "a ?? b ?? 8": 12,
    "c ?? b": 0,
    "down ?? down ?? 8": 8,
    "(down ?? 1) + 2": 3,
    "2 * down ?? 4 + 1": 9,
    "down ?? -2 ** 2": -4,
    "let x = a + b; let y = x * 2; y - x": 15,
    "(let x = 1; x) + (let x = 2; x)": 3,
    "let _r = (down ?? b); _r == nil ? nil : float(_r)": 3,
    """$env["my-q"] + $env['a'] + $env.b""": 22,
    "a /* both */ + // queues\n b // together": 15,
}
NUMBERS = {
    "1_000 + 1e3 + .5 + 2. + 25E-2": 2002.75,
    "0x1F + 0o17 + 0b11 + 010": 59,
    "7 / 2": 3.5,
    "2 / 3": 0.666,
    "-2 / 3": -0.666,
    "0.0009": 0,
    "1e308": 1e308,
    "-2**2": -4,
    "2 ^ 3 ^ 2": 512,
    "2 ** -1": 0.5,
    "9 ** 0.5": 3,
    "0.3 ** 3": 0.027,
    "10 - 2 - 3": 5,
    "+a - -b": 15,
    "-7 % 3": -1,
    "7 % -3": 1,
    "int(a) % 5": 2,
    "9223372036854775807 + 1": -(2**63),
    "a / c": math.inf,
    "-1 / 0": -math.inf,
    "1 / -0.0": -math.inf,
    "9 ** 9 ** 9 ** 9": math.inf,
    "(-2) ** 1025": -math.inf,
    "0 ** -1": math.inf,
    "ceil(a / c)": math.inf,
    "int(a / c)": -(2**63),
    "int(a / (b + 1))": 3,
}
FUNCTIONS = {
    "round(d)": 3,
    "round(-d)": -3,
    "round(0.49999999999999994)": 0,
    "int(-d)": -2,
    "floor(-d)": -3,
    "abs(-d) + float(1)": 3.5,
    "min([a, b], d, [5])": 2.5,
    "sum([a, b, d])": 17.5,
    "sum([2.5, 0.3, 0.3]) + 0.3": 3.4,
    "sum([a, b], # * 2)": 30,
    "sum(1..4) + sum(4..1)": 10,
    "mean([a, b])": 7.5,
    "median(a, b, c)": 3,
    "median([a, b, c, d])": 2.75,
    "mean([]) + median([])": 0,
    "max(filter([a, b], # > 99)) ?? 4": 4,
    "len(filter([a, b, down], # != nil))": 2,
    "count([a > 1, b > 1, c > 1])": 2,
    "sum(map([a, b, d], # * #index))": 8,
    "sum(map([[a, 4], [b, 2]], #[0] / #[1]))": 4.5,
    "sum([a, b], count([1, 5], # > 2) + #)": 17,
    "[a, b, c,][-2]": 3,
    "now().Year() + now().Month() / 100": 2024.03,
    "now().Day() * 100 + now().YearDay()": 1070,
    "now().Hour() * 10000 + now().UTC().Minute() * 100 + now().Second()": 140509,
    "int(now().Weekday())": 0,
    "now().Unix()": SUNDAY,
}
CONDITIONS = {
    "a > 1 and b > 5": False,
    "a > 99 or b > 1": True,
    "true || false && false": True,
    "not (a > 1)": False,
    "!false && false": False,
    "1 < b <= 3": True,
    "1 < a < 3": False,
    "a == 12 && a != b": True,
    "down == nil": True,
    "down != nil && down > 1": False,
    "down == nil || down > 1": True,
    "(c > 0 ? 1 : true) == 1": False,
    "0 / 0 == 0 / 0": False,
    "[a, 1] == [12, 1.0]": True,
    "b in [1, 3]": True,
    "b not in [1, 3]": False,
    "a in 1..1_000_000_000": True,
    "d in 1..5": False,
    "down in 1..5": False,
    "all([a, b], # > 1)": True,
    "any([a, down], # > 1)": True,
    "none([a, b], # > 5)": False,
    "one([a, b], # > 5)": True,
    'now().Weekday().String() in ["Saturday", "Sunday"]': True,
}


@pytest.mark.parametrize(("text", "expected"), (SHAPES | NUMBERS | FUNCTIONS).items())
def test_result(text, expected):
    assert result(text) == expected
    assert type(result(text)) is float


@pytest.mark.parametrize(("text", "expected"), CONDITIONS.items())
def test_condition(text, expected):
    assert result(f"{text} ? 1 : 0") == expected


@pytest.mark.parametrize("text", ["c / c", "(-8) ** (1 / 3)", "a / c - a / c", "round(0 / 0)"])
def test_nan(text):
    assert math.isnan(result(text))


@pytest.mark.parametrize("text", ["down", "down ?? down", "c > 0 ? c : nil", "max([])"])
def test_nil(text):
    assert result(text) is None


def test_a_trigger_with_no_value_is_nil():
    assert parse_formula("a ?? 4", ["a"]).evaluate({}, 0) == 4


def test_a_whole_value_counts_as_a_decimal_number():
    assert result("a * a", a=2**40) == 2**80


def test_a_trigger_may_have_the_name_of_a_function():
    assert parse_formula("count + 1", ["count"]).evaluate({"count": 2}, 0) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a +\n down * 2", r"line 2, column 7: \* needs a number, not nil; .* \(a \?\? 0\)"),
        ("down > 1 ? 1 : 0", "> needs a number, not nil"),
        ("max(a, down)", "max needs a number, not nil"),
        ("sum([a, down])", "sum needs a number, not nil"),
        ("-down", "- needs a number, not nil"),
        ("5 % int(c)", "% cannot divide by zero"),
        ("[a, b][int(a)]", "no item 12 in a list of 2"),
        ("a > 0 ? true : 1", "the result needs a number, not true or false"),
        ("(a > 0 ? 1 : true) ? 1 : 0", "the condition needs true or false"),
        ("len(1..int(a * 1e15))", "more than 10,000 steps"),
    ],
)
def test_faults_that_only_real_values_show(text, message):
    formula = parse_formula(text, VALUES)
    with pytest.raises(FormulaError, match=message):
        formula.evaluate(VALUES, SUNDAY)


@pytest.mark.parametrize("now", [math.nan, math.inf, 1e18])
def test_a_time_that_is_no_date(now):
    with pytest.raises(FormulaError, match="cannot make a date"):
        result("now().Hour()", now)


def test_a_formula_is_a_frozen_value():
    text = 'let x = a; x + $env["my-q"]'
    formula = parse_formula(text, VALUES)
    assert (formula.text, formula.names) == (text, {"a", "my-q"})
    assert {formula} == {parse_formula(text, ["a", "my-q"])}
    assert formula != parse_formula("a", VALUES)
    with pytest.raises(AttributeError):
        formula.text = "b"


def test_the_examples_in_the_manual():
    examples = re.findall(r"^\| [^|]+ \| `(.+)` \| ([\d.]+) \|$", PAGE.read_text(), re.MULTILINE)
    assert examples
    assert [result(text) for text, _ in examples] == [float(shown) for _, shown in examples]
