"""Bad input to `pause`, `resume`, `retry` and `start` is refused before any cluster is asked."""

import pytest

from tests.support.cli import jobtide


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["pause"], "give a NAME"),
        (["resume", "work", "-A"], "a NAME cannot go with"),
        (["retry", "sj/work", "--all"], "a NAME cannot go with"),
        (["pause", "work", "team/other"], "give the namespace with -n"),
        (["pause", "work", "--timeout", "soon"], "--timeout: got"),
        (["pause", "work", "--replicas", "-1"], "--replicas"),
        (["pause", "work", "--reason", "a\x1b[2J"], "--reason: use one line"),
        (["pause", "work", "--dry-run=maybe"], "--dry-run"),
        (["start", "so/work"], "a ScaledObject has no Jobs"),
        (["start", "work", "-e", "A=1", "-e", "hunter2"], "--env: number 2 is not KEY=VALUE"),
        (["start", "work", "-e", "=hunter2"], "--env: number 1 is not KEY=VALUE"),
        (["start", "work", "-e", "A=hunter2\udcff"], "is not UTF-8"),
    ],
)
def test_bad_input_names_the_fix_and_shows_no_value_of_a_variable(words, told):
    result = jobtide(*words)
    assert (result.exit_code, told in result.stderr) == (2, True), result.stderr
    assert "hunter2" not in result.output
