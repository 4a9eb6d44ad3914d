import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtide.scalers.redis.resp import BadReply, Parser

WIRE = (
    b":3\r\n+OK\r\n$-1\r\n_\r\n$4\r\na\r\nb\r\n*0\r\n-ERR no\r\n"
    b"%1\r\n$1\r\nk\r\n*2\r\n:1\r\n*-1\r\n>2\r\n$10\r\ninvalidate\r\n*1\r\n$0\r\n\r\n"
)
VALUES = [3, b"OK", None, None, b"a\r\nb", [], "ERR no", [b"k", [1, None]], [b"invalidate", [b""]]]


@pytest.mark.parametrize("size", [1, 2, 7, len(WIRE)])
def test_replies_are_the_same_however_the_bytes_are_split(size):
    parser = Parser(64)
    chunks = [WIRE[at : at + size] for at in range(0, len(WIRE), size)]
    assert [value for chunk in chunks for value in parser.feed(chunk)] == VALUES


@pytest.mark.parametrize(
    "data", [b"$999999999999\r\n", b"*99\r\n" + b":1\r\n" * 30, b"*1\r\n" * 20, b"+" * 5000]
)
def test_a_reply_past_a_limit_is_refused_before_it_is_whole(data):
    with pytest.raises(BadReply):
        list(Parser(100).feed(data))


@given(st.lists(st.sampled_from([*(bytes([c]) for c in b"*$%>:+-_=012x\xff"), b"\r\n", b"\r\n"])))
def test_any_bytes_give_values_or_a_bad_reply(pieces):
    with contextlib.suppress(BadReply):
        for value in Parser(100).feed(b"".join(pieces)):
            assert value is None or isinstance(value, int | bytes | str | list)
