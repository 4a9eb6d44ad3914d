import random
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import flight

from jobtide.scalers.influxdb.arrow import last_value
from jobtide.triggers import TriggerError
from tests.scalers.influxdb.flight_server import result
from tests.scalers.influxdb.version_3 import QUERIES, InfluxDb3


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
    reading = await queue.read()
    assert (reading.count, "no row" in reading.blind_spot) == (0, True)
    queue.parts = [result(0)]
    assert not (await queue.read()).blind_spot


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
