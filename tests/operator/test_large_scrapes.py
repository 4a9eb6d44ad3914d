"""Scrapes and pushes of a fleet: they are whole, they take turns, and they pile nothing up."""

import asyncio
import contextlib
import gc
import gzip
import itertools
from types import SimpleNamespace

import aiohttp
import pytest
from msgspec.structs import replace
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.sdk.metrics.export import MetricExportResult
from prometheus_client.parser import text_string_to_metric_families

from jobtide.operator import compressed
from jobtide.operator.otlp import exporter
from jobtide.operator.routes import routes
from jobtide.operator.server import serving
from tests.support.process import free_port
from tests.support.waiting import aeventually
from tests.tools.explain.object_reports import object_report
from tests.tools.explain.reports import listed, operator_with, report


def fleet(size, make=report):
    one = make(listed(1))
    for field in {"waits", "successes"}.intersection(one.totals.__struct_fields__):
        setattr(one.totals, field, getattr(one.totals, field).including(3))
    return [replace(one, ref=replace(one.ref, name=f"work-{n}")) for n in range(size)]


@contextlib.asynccontextmanager
async def served(operator):
    """Gives the port, and a way to a reply's headers and its body as it was sent."""

    async def get(encoding="gzip", method="GET"):
        url, headers = f"http://127.0.0.1:{port}/metrics", {"Accept-Encoding": encoding}
        async with http.request(method, url, headers=headers, raise_for_status=True) as reply:
            return reply.headers, await reply.read()

    async with (
        serving("--flag", f"127.0.0.1:{(port := free_port())}", routes(operator)),
        aiohttp.ClientSession(auto_decompress=False) as http,
    ):
        yield port, get


@pytest.fixture
async def work(monkeypatch):
    """A clock that only `work.do()` moves, by 0.1 ms. `work.turns` counts that for each turn."""
    done, turns = [0], [0]

    def do(passed=None):
        done[0] += 1
        turns[-1] += 1
        return passed

    async def count_turns():
        while True:
            await asyncio.sleep(0)
            turns.extend([0] if turns[-1] else [])

    monkeypatch.setattr("jobtide.operator.turns.perf_counter", lambda: done[0] / 10_000)
    counting = asyncio.create_task(count_turns())
    yield SimpleNamespace(do=do, turns=turns)
    counting.cancel()


def bodies():
    gc.collect()
    return sum(isinstance(each, compressed.Body) for each in gc.get_objects())


@pytest.mark.parametrize(("encoding", "sent"), [("gzip", "gzip"), ("identity", None), ("br", None)])
async def test_a_reply_is_whole_and_has_each_family_once(encoding, sent):
    async with served(operator_with(*fleet(70), *fleet(70, object_report))) as (_, get):
        assert (await get(encoding, "HEAD"))[1] == b""
        headers, body = await get(encoding)
    assert headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    assert headers.get("Content-Encoding") == sent
    text = (gzip.decompress(body) if sent else body).decode()
    families = list(text_string_to_metric_families(text))
    samples = {family.name: family.samples for family in families}
    assert len(samples) == len(families)
    assert len(set(text.splitlines())) == len(text.splitlines())
    names = [sample.labels["scaledjob"] for sample in samples["jobtide_trigger_up"]]
    assert names == [f"work-{n}" for n in range(70)]
    assert len(samples["keda_scaler_active"]) == 140
    assert len(samples["jobtide_job_start_seconds"]) == 70 * 13


@pytest.mark.parametrize("triggers", [1, 32])
@pytest.mark.parametrize(
    ("make", "method"), [(report, "reports"), (object_report, "scaled_object_reports")]
)
async def test_the_loop_gets_turns_while_reports_are_made(work, make, method, triggers):
    reports = [replace(each, triggers=each.triggers * triggers) for each in fleet(200, make)]
    operator = operator_with()
    setattr(operator, method, lambda: map(work.do, reports))
    async with served(operator) as (_, get):
        await get()
    assert sum(work.turns) == 200
    assert max(work.turns) <= (64 if triggers == 1 else 12)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (compressed.Compressor, "__call__"),
        (compressed, "_text_of"),
        (aiohttp.web.StreamResponse, "write"),
    ],
)
async def test_the_loop_gets_turns_while_it_compresses_and_writes(work, monkeypatch, owner, name):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: work.do(real(*args)))
    async with served(operator_with(*fleet(200))) as (_, get):
        await asyncio.gather(*(get("identity") for _ in range(1 if name == "_text_of" else 8)))
    assert sum(work.turns) > 100
    # A write's block is made of several pieces.
    assert max(work.turns) <= {"write": 1, "__call__": 11, "_text_of": 30}[name]


async def test_the_loop_gets_turns_while_a_push_is_encoded(work, monkeypatch):
    def export(data):
        requests.append(encode_metrics(data))
        return MetricExportResult.SUCCESS

    encoder = "opentelemetry.exporter.otlp.proto.common._internal.metrics_encoder"
    monkeypatch.setattr(f"{encoder}._encode_exemplars", work.do)
    monkeypatch.setattr(exporter, "_exporter", lambda: SimpleNamespace(export=export))
    requests = []
    await exporter.Exporter(operator_with(*fleet(20)))._push()
    metrics = requests[0].resource_metrics[0].scope_metrics[0].metrics
    assert sum(work.turns) == sum(
        len(getattr(m, m.WhichOneof("data")).data_points) for m in metrics
    )
    assert sum(work.turns) > 200
    # The thread can go on before the loop has counted the turn that let it.
    assert max(work.turns) <= 2 * 11


async def test_scrapers_that_come_together_share_the_work_and_nothing_is_kept(monkeypatch):
    monkeypatch.setattr("jobtide.operator.turns._TURN_S", 0)
    operator, asked = operator_with(*fleet(200)), itertools.count()
    operator.pool_reports = lambda: [][: next(asked)]
    async with served(operator) as (_, get):
        replies = await asyncio.gather(*(get() for _ in range(20)))
        assert len({body for _, body in replies}) == next(asked) == 1
        operator.held.clear()
        assert b"work-1" not in gzip.decompress((await get())[1])
        await aeventually(lambda: not bodies())


async def test_hung_scrapers_hold_up_no_other_and_the_oldest_are_cut_off(caplog):
    async def hang():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        stack.callback(writer.close)
        writer.write(b"GET /metrics HTTP/1.0\r\n\r\n")
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        return reader, int(head.partition("Content-Length: ")[2].split()[0])

    async def is_whole(reader, size):
        with contextlib.suppress(ConnectionError):
            return len(await reader.read()) == size
        return False

    # More text than the kernel will take.
    long = [replace(r, ref=replace(r.ref, namespace="n" * 10_000)) for r in fleet(30)]
    async with served(operator_with(*long)) as (port, get):
        with contextlib.ExitStack() as stack:
            hung = [await hang() for _ in range(5)]
            assert b"work-29" in gzip.decompress((await get())[1])
            await aeventually(bodies, 2)
            assert [await is_whole(*each) for each in hung] == [False] * 3 + [True] * 2
    assert caplog.records == []
