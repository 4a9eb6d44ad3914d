"""jobtide beside itself, with differences planted."""

import contextlib
import itertools
import time
from typing import ClassVar

import aiohttp
import pytest

from tests.scalers.harness import Case
from tests.scalers.harnesses.http_sources import MetricsApi
from tests.scalers.parity import asks
from tests.scalers.parity.compare import Result, compare
from tests.scalers.parity.operators import side_by_side
from tests.scalers.parity.recorder import Recorder
from tests.scalers.parity.table import table
from tests.scalers.parity.turns import timeless
from tests.support.process import free_port


class Planted(MetricsApi):
    """Its own cases come after the usual ones, in which nothing differs."""

    parity_differences: ClassVar = {}
    pages = itertools.repeat(1)

    def metadata(self, port):
        return super().metadata(port) | {"url": f"https://queue.test/?page={next(self.pages)}"}

    def open(self, metadata=None, *args, **options):
        return super().open({"url": f"http://127.0.0.1:{self.port}"}, *args, **options)

    def parity_hosts(self):
        return {"queue.test": self.port}

    async def parity_cases(self):
        counts = iter([0, 4])
        yield Case("number", before=lambda: setattr(self, "count", next(counts)))
        self.pages = iter([1, 2])
        yield Case("request")


async def test_only_the_planted_differences_are_reported(control_plane, stand_in, tmp_path):
    @contextlib.asynccontextmanager
    async def started():
        yield await stand_in(Planted)

    with side_by_side(control_plane, tmp_path, None) as sides:
        await compare(started, sides, result := Result(Planted), print)
    assert result.faults() == [
        "number: count is 0 in jobtide and 4 in the other",
        "number: active is False in jobtide and True in the other",
        "request: only jobtide sends ?page=1 in GET queue.test/",
        "request: only the other sends ?page=2 in GET queue.test/",
    ]
    assert "| `metrics-api` | 5 | **Failed** |" in table([result])


@pytest.mark.parametrize(
    ("declared", "faults"),
    [
        ({}, ["empty, held: only jobtide asks GET /a"]),
        ({"held: * GET /a": "Why"}, ["empty: only jobtide asks GET /a"]),
        ({("asks GET /a", "asks GET /b"): "Why"}, ["declared, but not seen: asks GET /b"]),
        ({"asks GET /a": "Why"}, []),
    ],
)
def test_a_difference_must_be_declared_and_a_declared_one_must_show(declared, faults):
    kind = type("Kind", (Planted,), {"parity_differences": declared})
    lines = [f"{case}: only jobtide asks GET /a" for case in ("empty", "held")]
    result = Result(kind, finished=True, cases=2, differences=lines, compared={"HTTP"})
    assert result.faults() == faults
    assert table([result]).endswith("| 2 | Same | Differ | Why. |") == (not faults)


async def test_the_proxy_refuses_a_host_that_it_does_not_serve(authority):
    async with contextlib.aclosing(Recorder(authority, {}, None)) as recorder:
        await recorder.proxy(port := free_port())
        proxy = f"http://127.0.0.1:{port}"
        async with aiohttp.request("GET", "http://other.test", proxy=proxy) as reply:
            assert reply.status == 403
    assert recorder.refused == {"other.test"}


@pytest.mark.parametrize(
    ("sent", "protocol", "calls"),
    [
        (
            b"POST /a%2Fb%20c?q=1+2 HTTP/1.1\r\nAuthorization: Basic eA==\r\nX-Team: blue\r\n"
            b'X-Other: y\r\nTransfer-Encoding: chunked\r\n\r\n9\r\n{"a":[1]}\r\n0\r\n\r\n'
            b"GET / HTTP/1.1\r\n\r\n",
            "HTTP",
            [
                (
                    "POST /a%2Fb c",
                    ["?q=1 2", "body.a.0=1", "signs in with basic", "header x-team: blue"],
                ),
                ("GET /", []),
            ],
        ),
        (b"*1\r\n$4\r\nping\r\n*2\r\n$4\r\nllen\r\n$1\r\nq\r\n", "Redis", [("LLEN", ["q"])]),
        (b"*2\r\n$4\r\nllen\r\n$1\r\nq\r\n*2\r\n$4\r\nll", "Redis", [("LLEN", ["q"])]),
        (b"\x16\x03\x01\x00\x00", "TLS", None),
    ],
    ids=["HTTP", "Redis", "cut short", "TLS"],
)
def test_requests_are_told_from_their_bytes(sent, protocol, calls):
    assert asks.decode(sent, "", {"blue"}) == (protocol, calls)


def test_a_window_is_compared_by_its_length():
    now = int(time.time())
    details = [f"?from={(now - 300) * 1000}", f"?to={now}", "?id=1234567890"]
    assert timeless("GET /", details)[1:] == ["?from=TIME-300s", "?to=TIME", "?id=1234567890"]
