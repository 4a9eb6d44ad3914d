"""Apache Arrow's own Flight server, which takes the tickets of InfluxDB's client libraries."""

import asyncio
import json
import random
from decimal import Decimal
from typing import ClassVar

import pyarrow as pa
import pytest
from pyarrow import flight

from jobtide.scalers.influxdb.arrow import last_value
from jobtide.triggers import TriggerError
from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn

QUERIES = {"influxql": 'SELECT last("size") AS n FROM work', "sql": "SELECT count(*) n FROM work"}


def result(*values, kind="int64"):
    """With the columns that InfluxQL puts first."""
    name = pa.array(["work"] * len(values), pa.string())
    time = pa.array(range(len(values)), pa.timestamp("ns"))
    return pa.table({"iox::measurement": name, "time": time, "n": pa.array(values, kind)})


class _Token(flight.ServerMiddlewareFactory):
    def start_call(self, _, headers):
        if headers.get("authorization") != ["Bearer the-token"]:
            raise flight.FlightUnauthenticatedError("planted")


class _Server(flight.FlightServerBase):
    def do_get(self, _, ticket):
        asked, parts = json.loads(ticket.ticket), self.parts()
        if asked["database"] != "work":
            raise pa.ArrowKeyError("planted")
        if asked["sql_query"] != QUERIES[asked["query_type"]]:
            raise pa.ArrowInvalid("planted")

        def stream():
            for part in parts:
                if isinstance(part, Exception):
                    raise part
                yield part

        return flight.GeneratorStream(parts[0].schema, stream())


class InfluxDb3(StandIn):
    type = "influxdb"
    includes_held = None
    wrong_password: ClassVar = {"authToken": "not-the-token"}
    parity_differences: ClassVar = {
        "scaler is influxDBScaler in": "Both versions have the `scaler` label `influxDBScaler`.",
        "late error: only jobtide fails": "A query that fails half way is unknown.",
    }
    total = 0
    parts = None
    """Tables to send, or an error with which to end."""

    async def listen(self, certificate=None):
        pairs = [(certificate.cert.encode(), certificate.key.encode())] if certificate else []
        location = f"grpc{'+tls' * len(pairs)}://127.0.0.1:0"
        server = _Server(location, tls_certificates=pairs, middleware={"token": _Token()})
        server.parts = lambda: self.parts or [result(self.total)]
        self.stack.push_async_callback(asyncio.to_thread, server.shutdown)
        return server.port

    def metadata(self, port):
        server = {"serverURL": f"http://127.0.0.1:{port}", "influxVersion": 3, "database": "work"}
        return server | {"query": QUERIES["influxql"], "metricKey": "n", "thresholdValue": 1}

    def parameters(self, port):
        return {"authToken": "the-token"}

    async def add(self, n):
        self.total += n

    async def parity_cases(self):
        yield Case("sql", {"queryType": "FlightSQL", "query": QUERIES["sql"]})
        self.parts = [result(1.0, kind="double"), result(7, 2.5, kind="double")]
        yield Case("several rows")
        self.parts = [result()]
        yield Case("no row")
        self.parts = [result(1), flight.FlightInternalError("planted")]
        yield Case("late error", fails=True)


@pytest.fixture
def kind():
    return InfluxDb3


async def test_the_last_row_of_the_last_batch_counts_and_no_row_is_zero(queue):
    empty = result(1).to_batches()[0].slice(0, 0)
    queue.parts = [result(1, 2), result(None, 4), empty]
    source = queue.source(queryType="flightsql", query=QUERIES["sql"])
    assert (await source.read()).count == 4
    assert source.metric_name == "s0-influxdb-work"
    queue.parts = [result()]
    assert await queue.count() == 0


@pytest.mark.parametrize(
    ("parts", "metadata", "words"),
    [
        ([result(1), flight.FlightInternalError("planted")], {}, "INTERNAL"),
        ([result(), flight.FlightUnavailableError("planted")], {}, "UNAVAILABLE"),
        ([result(1, None)], {}, "holds null"),
        ([result(*range(10_000))] * 8, {}, "over 1 MiB"),
        (None, {"metricKey": "other"}, "no column"),
        (None, {"metricKey": "time"}, "holds no numbers"),
        (None, {"metricKey": "iox::measurement"}, "holds no numbers"),
        (None, {"database": "other"}, "no such database"),
        (None, {"query": "nonsense"}, "INVALID_ARGUMENT"),
    ],
)
async def test_anything_else_is_unknown(queue, parts, metadata, words):
    queue.parts = parts
    message = str(await queue.error(**metadata))
    assert words in message
    assert "planted" not in message


async def test_https_checks_the_certificate_unless_told_not_to(queue, authority):
    url = f"https://127.0.0.1:{await queue.listen(authority.server())}"
    assert "not trusted" in str(await queue.error(serverURL=url))
    assert await queue.count({"ca": authority.ca}, serverURL=url) == 0
    assert await queue.count(serverURL=url, unsafeSsl="true") == 0


def messages(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write(table)
    found = pa.ipc.MessageReader.open_stream(sink.getvalue())
    return [(each.metadata.to_pybytes(), each.body.to_pybytes()) for each in found]


TEXT = "more text than a view holds by itself"
OTHERS = [
    *(pa.scalar(TEXT, kind) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *(pa.scalar(TEXT, kind) for kind in (pa.binary(), pa.large_binary(), pa.binary_view())),
    *(pa.scalar(1, kind) for kind in (pa.date32(), pa.time64("ns"), pa.duration("s"), pa.int8())),
    *map(pa.scalar, (None, True, 1.5, Decimal("1.5"), pa.MonthDayNano([1, 2, 3]))),
    pa.scalar(b"ab", pa.binary(2)),
    pa.scalar(TEXT, pa.dictionary(pa.int32(), pa.string())),
]
NUMBERS = [
    *((f"int{bits}", -(2 ** (bits - 1))) for bits in (8, 16, 32, 64)),
    *((f"uint{bits}", 2 ** (bits - 1)) for bits in (8, 16, 32, 64)),
    *((f"float{bits}", 2.5) for bits in (16, 32, 64)),
]


def test_a_number_of_any_type_is_found_among_columns_of_any_type():
    chance = random.Random(1)
    for kind, value in NUMBERS * 20:
        rows = chance.randrange(1, 20)
        others = chance.choices(OTHERS, k=chance.randrange(8))
        columns = [(f"n{at}", pa.repeat(each, rows)) for at, each in enumerate(others)]
        columns.append(("n", pa.array([*chance.choices([None, 1], k=rows - 1), value], kind)))
        chance.shuffle(columns)
        assert last_value(messages(pa.table(dict(columns))), "n") == value


def test_what_cannot_be_read_is_refused():
    with pytest.raises(TriggerError, match="before any list"):
        last_value(messages(pa.table({"list": [[1]], "n": [2]})), "n")
    with pytest.raises(TriggerError, match="compressed"):
        last_value(messages(result(1), compression="zstd"), "n")
    with pytest.raises(TriggerError, match="not the Arrow data"):
        last_value([], "n")


def test_damaged_messages_give_no_other_kind_of_error():
    chance, whole, refused = random.Random(1), messages(result(None, 2)), 0
    for _ in range(3000):
        damaged = [(bytearray(header), body) for header, body in whole]
        header, _ = chance.choice(damaged)
        for _ in range(3):
            header[chance.randrange(len(header))] = chance.choice([0, 1, 127, 128, 255])
        try:
            last_value([(bytes(header), body) for header, body in damaged], "n")
        except TriggerError:
            refused += 1
    assert refused > 500
