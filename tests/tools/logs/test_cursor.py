"""However a kubelet's replies are cut and repeated, each line comes out once."""

import io
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtide.scaledjob.local.tail import go_to_last_lines
from jobtide.tools.logs.cursor import LONGEST_LINE, Cursor, Line, Splitter

START = 1_800_000_000


def stamp(at):
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")


def read(cursor, log, limit=None):
    """A reply from the second that the cursor asks for, which breaks off after `limit` bytes."""
    since = int(cursor.since)
    reply = b"".join(f"{stamp(at)} {text}\n".encode() for at, text in log if at >= since)
    cursor.rewind()
    return [line.text.decode() for line in Splitter().feed(reply[:limit]) if cursor.is_new(line)]


@given(
    st.lists(st.tuples(st.sampled_from([0, 0, 0.25, 3]), st.booleans(), st.sampled_from("ab"))),
    st.lists(st.integers(0, 400)),
)
def test_broken_replies_add_up_to_the_log(steps, limits):
    log, now = [], START
    for number, (step, is_late, text) in enumerate(steps):
        now += step
        # A line of the other stream was stamped a moment before it got its turn.
        log.append((now - (number + 1) / 10**4 if is_late else now, text))
    cursor = Cursor()
    shown = [text for limit in (*limits, None, None) for text in read(cursor, log, limit)]
    assert shown == [text for _, text in log]


def test_a_log_that_was_rotated_meanwhile_goes_on_with_its_new_lines():
    cursor = Cursor()
    assert read(cursor, [(START, "old")]) == ["old"]
    assert read(cursor, [(START + 0.1, "new")]) == ["new"]


@pytest.mark.parametrize("size", [1000, LONGEST_LINE, 3 * LONGEST_LINE])
def test_an_endless_line_comes_in_the_same_pieces_however_it_is_sent(size):
    head = f"{stamp(START)} ".encode()
    reply, splitter = head + b"x" * (2 * LONGEST_LINE) + b"\nan error\n", Splitter()
    chunks = (reply[at : at + size] for at in range(0, len(reply), size))
    lines = [line for chunk in chunks for line in splitter.feed(chunk)]
    sizes = (LONGEST_LINE - len(head), LONGEST_LINE, len(head))
    assert lines == [*(Line(stamp(START), b"x" * n) for n in sizes), Line("", b"an error")]


@given(st.lists(st.sampled_from([b"\n", b"a", b"b" * 40_000]), max_size=12), st.integers(0, 5))
def test_the_tail_of_a_file_is_its_last_lines(parts, count):
    file = io.BytesIO(b"".join(parts))
    go_to_last_lines(file, count)
    lines = file.getvalue().splitlines(keepends=True)
    assert file.read() == b"".join(lines[-count:] if count else ())
