import pytest

from jobtide.scalers.azure.glob import to_re2
from jobtide.scalers.common.azure import compile_re2
from jobtide.triggers.check import check_trigger
from tests.triggers.kit import trigger_spec


@pytest.mark.parametrize(
    ("glob", "matching", "others"),
    [
        ("g/*.{json,{csv,txt}}", ["g/a.json", "g/b/c.csv", "g/.txt"], ["g/a.xml", "g/a.csv}"]),
        (r"g/a\.json", ["g/a.json"], [r"g/a\.json", "g/aXjson", "g/a.json\n"]),
        (r"\*\?\[\{\\", ["*?[{\\"], ["ab[{\\"]),
        ("a**b***", ["ab", "a/\n/b/"], ["a", "ba"]),
        ("a?b", ["a/b", "aéb", "a🙂b"], ["ab", "a..b"]),
        ("[a-c][!a-c]", ["bd", "c/"], ["ab", "dd", "B/"]),
        ("[0-9a-f_]", ["5", "c", "_"], ["-", "g"]),
        (r"[-a][a-][a\-c]", ["---", "aac"], ["aab"]),
        (r"[^a][\]\\][*{,}[]", ["^]*", "a\\,", "a]["], ["b]*", "a]x"]),
        ("[!!]", ["a"], ["!"]),
        ("a{,b,c*}d", ["ad", "abd", "acxd"], ["abcd"]),
        (r"{a\,b,[,}]c,\}}", ["a,b", ",c", "}c", "}"], ["a", "b"]),
        ("a,b}]", ["a,b}]"], ["a"]),
        ("(a|b)+.$^", ["(a|b)+.$^"], ["a"]),
        pytest.param("{a,b}" * 200, ["ab" * 100], ["ab" * 99], id="2 to the 200 alternatives"),
        pytest.param("{" * 2000 + "a" + "}" * 2000, ["a"], ["b"], id="deep nesting"),
        pytest.param("{*a,a*}" * 100 + "b", ["a" * 1000 + "b"], ["a" * 1024], id="no backtracking"),
        pytest.param("?" * 4096, ["é" * 4096], ["a"], id="the longest"),
    ],
)
def test_a_pattern_matches_whole_names(glob, matching, others):
    pattern = compile_re2(to_re2(glob), "globPattern")
    assert [name for name in matching + others if pattern.fullmatch(name)] == matching


@pytest.mark.parametrize(
    ("glob", "words"),
    [
        ("a[b", "[ with no ]"),
        (r"[a\]", "[ with no ]"),
        ("[]", "nothing between"),
        ("[!]", "nothing between"),
        ("[z-a]", "runs backwards"),
        ("{a,{b}", "{ with no }"),
        ("a\\", "ends in a backslash"),
        pytest.param("a" * 4097, "at most 4096", id="too long"),
    ],
)
def test_a_pattern_that_is_not_valid_is_refused_offline(glob, words):
    metadata = {"accountName": "a", "blobContainerName": "c", "globPattern": glob}
    [error], _ = check_trigger(trigger_spec("azure-blob", metadata))
    assert error.field.endswith("metadata.globPattern")
    assert words in error.message
