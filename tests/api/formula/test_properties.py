"""What holds for any formula."""

import math
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from jobtide.api.scaledobject.formula import FormulaError, parse_formula

NAMES = ["a", "b", "my-q"]
ATOMS = ["a", "b", '$env["my-q"]', "0", "2", "0.5", "1e308", "9223372036854775807"]
ODD_ATOMS = ["nil", "true", '"x"', "now()", "[]", "#"]
OPERATORS = ["+", "-", "*", "/", "%", "**", "??", "<", "==", "&&", "||", "in", ".."]
FORMS = [
    *(f"({{}} {operator} {{}})" for operator in OPERATORS),
    *(f"{name}({{}})" for name in ("abs", "ceil", "round", "int", "len", "sum", "count", "-", "!")),
    *(f"{name}({{}}, {{}})" for name in ("max", "mean", "median")),
    *(f"{name}([{{}}], {{}})" for name in ("sum", "map", "filter", "all", "count")),
    "[{}, {}]",
    "[{}][{}]",
    "{}.Hour()",
    "(a < 0 ? 1 : {})",
    "(a < 0 ? {} : {})",
]


def formulas(atoms, forms):
    def grown(parts):
        return st.builds(str.format, st.sampled_from(forms), parts, parts)

    return st.recursive(st.sampled_from(atoms), grown, max_leaves=8)


@settings(max_examples=500)
@given(
    formulas(ATOMS + ODD_ATOMS, FORMS),
    st.fixed_dictionaries(dict.fromkeys(NAMES, st.none() | st.floats())),
    st.floats(),
)
def test_a_formula_gives_a_number_nil_or_its_own_error(text, values, now):
    with suppress(FormulaError):
        # The trial with -1 skips this branch, so real values are the first to reach it.
        result = parse_formula(f"b == -1 ? 0 : {text}", NAMES).evaluate(values, now)
        assert result is None or type(result) is float


@settings(max_examples=500)
@given(
    st.lists(
        st.sampled_from([*ATOMS, *OPERATORS, *"()[]{},?:;.=\"'\n", "if ", "let ", "else", "max"])
        | st.text(max_size=2)
    ).map("".join)
)
def test_any_text_is_accepted_or_refused_in_a_printable_line(text):
    try:
        assert parse_formula(text, NAMES).names <= set(NAMES)
    except FormulaError as error:
        assert str(error).startswith("line ")
        assert str(error).isprintable()


@given(
    formulas(["a", "b", "2", "7"], ["{} + {}", "{} - {}", "{} * {}", "-{}", "({})", "max({}, {})"]),
    st.integers(0, 9),
    st.integers(0, 9),
)
def test_arithmetic_binds_as_in_python(text, a, b):
    values = {"a": a, "b": b}
    assert parse_formula(text, NAMES).evaluate(values, 0) == eval(text, {}, values)


@given(st.floats(-1e9, 1e9))
def test_the_result_is_cut_toward_zero_by_less_than_a_thousandth(a):
    result = parse_formula("a", NAMES).evaluate({"a": a}, 0)
    assert -1e-6 <= abs(a) - abs(result) < 0.001 + 1e-6
    assert math.isclose(result, round(result, 3))
