import asyncio
import struct
from typing import ClassVar

import pytest

from tests.scalers.cassandra import server as cql
from tests.scalers.harness import Case
from tests.scalers.harnesses.wire_sql import WireSql
from tests.support.certs import Authority
from tests.support.databases import HOST, PASSWORD, USER
from tests.triggers.kit import failure

NUMBERS = {
    "select int": (cql.INT, struct.pack(">i", 7), 7),
    "select negative": (cql.INT, struct.pack(">i", -7), -7),
    "select counter": (cql.COUNTER, struct.pack(">q", 2**33), 2**33),
    "select unset": (cql.COUNTER, None, 0),
    "select varint": (cql.VARINT, b"\x00\x80", 128),
    "select text": (cql.TEXT, b"12", 12),
    "select double": (cql.DOUBLE, struct.pack(">d", 2.5), 2.5),
    "select float": (cql.FLOAT, struct.pack(">f", 2.5), 2.5),
    "select decimal": (cql.DECIMAL, struct.pack(">ih", 2, 250), 2.5),
}
NO_ROW = "select id from tasks where 0"


class Cassandra(WireSql):
    type = "cassandra"
    endless: ClassVar = {"head": b"\x84\0\0\0\x02\x7f\xff\xff\xff"}

    account = (USER, PASSWORD)
    versions = (3, 4)
    empty_pages = 0

    parity_differences: ClassVar = {
        tuple(
            f"select {kind}: only the other fails"
            for kind in ("text", "double", "float", "decimal")
        ): "jobtide takes a number of any type, and KEDA only whole ones.",
        "select negative: count is": "A count below 0 asks for nothing; jobtide shows it as is.",
        "empty pages: ": "An empty first page is not an empty result.",
        "another ca: only jobtide fails": "With `ca`, the server's certificate is checked.",
    }

    async def start(self):
        await super().start()
        self.levels, self.prepared, self.replies = [], {}, dict(NUMBERS)

    async def talk(self, reader, writer):
        await cql.Connection(self, reader, writer).serve()

    async def with_tls(self):
        """The port, and the parameters of a client that it accepts."""
        tls = self.authority.server_context("node-1", require_client=True)
        client = self.authority.client()
        parameters = {"tls": "enable", "cert": client.cert, "key": client.key}
        return await self.listen(self.talk, ssl=tls), parameters

    def metadata(self, port):
        server = {"clusterIPAddress": HOST, "port": port, "username": USER, "keyspace": "app"}
        return server | {"query": self.count("new"), "targetQueryValue": 1}

    async def parity_cases(self):
        yield Case("activation", {"activationTargetQueryValue": 3, "targetQueryValue": 2})
        yield Case("address with port", {"clusterIPAddress": f"{HOST}:{self.port}", "port": None})
        yield Case("version 3", {"protocolVersion": 3, "consistency": "Quorum"})
        yield Case("unavailable", {"consistency": "two"}, fails=True)
        for query in (*NUMBERS, NO_ROW):
            yield Case(query, {"query": query})
        yield Case("two columns", {"query": "select 1, 2"}, fails=True)
        port, parameters = await self.with_tls()
        yield Case("tls", {"port": port}, parameters | {"ca": self.authority.ca})
        stranger = {"ca": Authority(self.folder / "stranger", "stranger").ca}
        yield Case("another ca", {"port": port}, parameters | stranger, fails=True)
        self.empty_pages = 2
        yield Case("empty pages")


@pytest.fixture
def kind():
    return Cassandra


async def test_a_number_of_any_type_is_the_count_and_none_is_zero(queue):
    wanted = {query: number for query, (*_, number) in NUMBERS.items()}
    for query, number in (wanted | {NO_ROW: 0, "-- a\n/* b */ SELECT 3": 3}).items():
        assert (await queue.open({"query": query}).read()).count == number


async def test_empty_pages_are_not_an_empty_result(queue):
    await queue.add(3)
    queue.empty_pages = 2
    assert (await queue.open().read()).count == 3
    queue.empty_pages = 1000
    assert "pages have no row" in str(await failure(queue.open()))


async def test_what_is_not_one_number_is_an_error_that_quotes_nothing(queue):
    queue.replies["select words"] = (cql.TEXT, b"planted")
    queue.replies["select address"] = (cql.INET, bytes(4))
    queue.replies["select huge"] = (cql.VARINT, b"\x01" * 1000)
    for query, says in {
        "select words": "other than a number",
        "select address": "other than a number",
        "select huge": "too long",
        "select 1, 2": "2 columns",
        "select n from planted": "check its keyspace",
    }.items():
        message = str(await failure(queue.open({"query": query})))
        assert says in message
        assert "planted" not in message


@pytest.mark.parametrize("key", ["query", "heldQuery"])
async def test_only_a_select_is_sent(queue, key):
    for query in ("truncate tasks", "/* select */ delete from tasks", "-- select\ndrop table t"):
        assert f"{key}: must be a SELECT" in str(await failure(queue.open({key: query})))
    assert not queue.levels


async def test_each_consistency_is_sent_by_its_code(queue):
    await queue.open().read()
    levels = [name for name in cql.LEVELS.split() if name not in ("ANY", "TWO", "THREE")]
    for level in levels:
        await queue.open({"consistency": level.title()}).read()
    assert queue.levels == ["ONE", *levels]
    error = await failure(queue.open({"consistency": "two"}))
    assert "too few replicas" in str(error)
    assert not error.setup


async def test_the_version_is_the_one_asked_for(queue):
    assert (await queue.open({"protocolVersion": 5}).read()).count == 0
    queue.versions = (3,)
    assert "check protocolVersion" in str(await failure(queue.open()))
    assert (await queue.open({"protocolVersion": 3}).read()).count == 0


async def test_the_port_of_the_address_wins_and_a_login_may_be_left_out(queue):
    queue.account = None
    metadata = {"clusterIPAddress": f"{HOST}:{queue.port}", "port": "x", "username": ""}
    assert (await queue.open(metadata, {"password": ""}).read()).count == 0


async def test_tls_checks_the_chain_if_a_ca_is_given(queue, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(queue.authority.ca_file))
    port, client = await queue.with_tls()
    for ca in ("", queue.authority.ca):
        assert (await queue.open(None, client | {"ca": ca}, port=port).read()).count == 0
    stranger = queue.open(None, client | {"ca": Authority(queue.folder / "x", "x").ca}, port=port)
    assert "not trusted" in str(await failure(stranger))
    await failure(queue.open(None, {"tls": "enable"}, port=port))


async def test_held_work_comes_from_a_second_query_on_a_shared_connection(queue, relay):
    await relay.up()
    await queue.add(5)
    await queue.take(2)
    await queue.open(port=relay.port).read()
    source = queue.open({"heldQuery": queue.count("held")}, port=relay.port)
    assert ((await source.read()).held, len(relay.clients)) == (2, 1)
    await relay.down()
    await relay.up()
    assert (await source.read()).count == 3


async def test_a_slow_query_is_given_up_and_others_do_not_wait_for_it(queue):
    slow = asyncio.create_task(queue.open({"query": "select slow", "timeout": "1m"}).read())
    error = await failure(queue.open({"query": "select slow", "timeout": "50ms"}))
    assert "raise timeout" in str(error)
    assert (await queue.open().read()).count == 0
    assert not slow.done()
    slow.cancel()
    await asyncio.wait([slow])
