"""Formulas that are refused, and what the user is told."""

import subprocess
import sys

import pytest

from jobtide.api.scaledobject.formula import FormulaError, parse_formula

NAMES = ["a", "b", "orders", "my-q", "queue-1st", "or"]


def refusal(text, names=NAMES):
    with pytest.raises(FormulaError) as caught:
        parse_formula(text, names)
    return str(caught.value)


SYNTAX = {
    "": "ends too soon; add a number or a trigger's name",
    "a +\n": "line 1, column 4: the formula ends too soon",
    "max(a, b": "add an operator or )",
    "a > 1 ? 2": "the : of the choice",
    "if a > 1 { 2 }": "add else",
    "1 + if a > 1 { 2 } else { 3 }": "in brackets",
    "a\n  b": 'line 2, column 3: unexpected "b"; expected an operator',
    "a = 1 ? 1 : 0": "compare with ==",
    "a > 1 & b > 1 ? 1 : 0": "write && or and",
    "a ?? b + 1": "column 8: ?? and + cannot be mixed without brackets",
    "a ?? b > 1 ? 1 : 0": "?? and > cannot be mixed",
    "a /* more": "column 3: the comment does not end",
    '$env["a]': "close the text",
    "10k": '"10k" is not a number',
    "1e": '"1e" is not a number',
    "9223372036854775808": "does not fit 64 bits",
    "1e999": "does not fit 64 bits",
    "a \x1b[2J": "unexpected U+001B",
    "max(a, {# > 1})": "max takes no predicate here",
}
WRONG_NAMES = {
    "1 + order": 'column 5: unknown name "order"; did you mean orders?',
    "ORDERS": "did you mean orders?",
    "zzz": 'use one of a, b, $env["my-q"], $env["or"], orders',
    "a + my-q": 'column 5: the name "my-q" cannot stand bare; write $env["my-q"]',
    "queue-1st * 2": 'write $env["queue-1st"]',
    "or + 1": 'write $env["or"]',
    "my-qq": 'did you mean $env["my-q"]?',
    '$env["my_q"]': 'did you mean $env["my-q"]?',
    "true ? 1 : zzz": 'unknown name "zzz"',
    "let total = a; totl": "did you mean total?",
    "(let x = 1; x) + x": 'unknown name "x"',
    'let x = 1; $env["x"]': 'unknown name "x"',
    "let a = 1; a": '"a" is taken',
    "let x = 1; let x = 2; x": '"x" is taken',
    "let sum = 1; sum": '"sum" is taken',
    "# + 1": '"#" means nothing here',
    "count([a], #index > 0)": '"#index" means nothing here',
    "now": "now is a function",
}
TYPES = {
    "a > b": "the result needs a number, not true or false",
    "[a, b]": "the result needs a number, not a list",
    "now()": "the result needs a number, not a time",
    '"a" + 1': "without quotes",
    "a ? 1 : 0": "the condition needs true or false, not a decimal number; compare it",
    "a && b ? 1 : 0": "&& needs true or false",
    "not a > 1 ? 1 : 0": "not needs true or false",
    "a % 2": "% needs a whole number, not a decimal number; convert it, as in int(a)",
    "true ? 1 : 4 / 2 % 2": "% needs a whole number",
    "ceil(a) % 2": "% needs a whole number",
    "(a > 1) + 1": "+ needs a number, not true or false",
    "(a < 1) < 2 ? 1 : 0": "< needs a number",
    "a == true ? 1 : 0": "cannot compare a decimal number with true or false",
    "a in b ? 1 : 0": "in needs a list",
    "sum(a, b)": "sum needs a list, not a decimal number; write one as [a, b]",
    "count([a, b], # + 1)": "count needs true or false",
    "[a, b][a]": "needs a whole number",
    "a.Hour()": "needs a time",
    "round(a, 2)": "round has the wrong number of arguments; write it as in round(a)",
    "max()": "wrong number of arguments",
    "all([a])": "wrong number of arguments",
    "5 % (int(a) + 1)": "in a trial with every trigger at -1, % cannot divide by zero",
}
UNSUPPORTED = {
    "sqrt(a)": 'the function "sqrt" is not supported; use one of abs,',
    "reduce([a, b], {#acc + #})": 'the function "reduce" is not supported',
    'duration("1h").Hours()': 'the function "duration" is not supported',
    "now().Nanosecond()": 'the method "Nanosecond" is not supported; use one of Year()',
    'now().In(timezone("Asia/Tokyo")).Hour()': "use a cron trigger",
    "[a, b] | sum()": "pipes are not supported",
    "sum([a, b][0:1])": "slices, maps and ?: are not supported",
    "a > 1 ?: 2": "?: are not supported",
    "$env?.a": "?. is not supported",
    '{"x": a}.x': "maps are not supported",
    '"ab" contains "a" ? 1 : 0': "text can only be compared",
    "a; b": "a semicolon may only end a let",
    "$env[a]": "a trigger's name in quotes",
}


@pytest.mark.parametrize(("text", "message"), (SYNTAX | WRONG_NAMES | TYPES | UNSUPPORTED).items())
def test_refusal(text, message):
    assert message in refusal(text)


def test_no_trigger_has_a_name():
    assert refusal("a", []) == 'line 1, column 1: unknown name "a"; give a trigger that name'


def test_a_message_is_one_short_printable_line():
    message = refusal('$env["\x1b[2J' + "x" * 3000 + '"]', [f"q{n}\n\x07" for n in range(500)])
    assert message.isprintable()
    assert len(message) < 450


def nested(template, depth, core="a"):
    for _ in range(depth):
        core = template.replace("@", core)
    return core


def chain(first, step, count):
    lets = "".join(f"let x{n + 1}={step.replace('@', f'x{n}')};" for n in range(count))
    return f"let x0={first};{lets}"


LIMITS = {
    "length": ("a" + " " * 4096, "longer than 4,096 characters"),
    "signs": ("-" * 4095 + "a", "more than 100 operations deep"),
    "terms": ("+".join("a" * 2048), "more than 100 operations deep"),
    "lists": (nested("[@]", 2000), "more than 100 operations deep"),
    "brackets": ("(" * 4096, "ends too soon"),
    "digits": ("9" * 4096, "does not fit 64 bits"),
    "range": ("len(1..9223372036854775807)", "more than 10,000 steps"),
    "predicates": (nested("sum(1..9, @)", 30), "more than 10,000 steps"),
    "doubled lists": (chain("[a]", "[@,@]", 60) + "max(x60)", "more than 10,000 steps"),
    "deepened lists": (
        chain("a", nested("[@]", 70, "@"), 25) + "len(a > 0 ? x25 : x24)",
        "more than 10,000 steps",
    ),
}


@pytest.mark.parametrize("case", LIMITS)
def test_past_a_limit(case):
    text, message = LIMITS[case]
    assert message in refusal(text)


def test_the_depth_counts_operations():
    assert parse_formula("-" * 100 + "a", NAMES).evaluate({"a": 2}, 0) == 2
    assert "100 operations deep" in refusal("-" * 101 + "a")


WITHIN_LIMITS = {
    "length": ("a" + " " * 4095, 2),
    "brackets": (nested("(@)", 2000), 2),
    "items": (f"sum([{','.join('a' * 2000)}])", 4000),
    "sums": (nested("sum([1], @)", 99), 2),
    "conditions": (nested("all([1], @)", 98, "true") + " ? 1 : 0", 1),
    "filters": (f"len({nested('filter(@, true)', 98, '[1]')})", 1),
    "comparisons": (nested("(0 < @ < 3 ? 2 : 1)", 50), 2),
    "squares": (chain("2", "@*@", 90) + "x90", 0),
}


@pytest.mark.parametrize("case", WITHIN_LIMITS)
def test_within_the_limits(case):
    text, expected = WITHIN_LIMITS[case]
    assert parse_formula(text, NAMES).evaluate({"a": 2}, 0) == expected


def test_the_parser_is_not_loaded_until_it_is_needed():
    code = "import sys, jobtide.api.scaledobject.formula; print('lark' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
