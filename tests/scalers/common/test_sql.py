"""What PostgreSQL and MySQL triggers both promise."""

import asyncio

import pytest

from jobtide.api.policy import Policy
from tests.scalers.harnesses.databases import MariaDb, MySql, PostgreSql
from tests.support.waiting import aeventually
from tests.triggers.kit import failure

KINDS = [pytest.param(kind, marks=kind.marks) for kind in (PostgreSql, MySql, MariaDb)]
pytestmark = pytest.mark.parametrize("kind", KINDS)


async def test_any_kind_of_number_in_the_first_row_is_the_count(queue):
    for query, want in {
        "select 2.5": 2.5,
        "select '7';": 7,
        "select 3 union all select 4": 3,
        "select count(*) from (select 1 union all select 2) as two where '50%s' like '50%'": 2,
    }.items():
        assert (await queue.open({"query": query}).read()).count == want


async def test_what_is_not_one_number_is_an_error_with_a_fix(queue):
    for query, says in {
        f"select id from {queue.name}": "no row",
        f"select max(id) from {queue.name}": "COALESCE",
        "select 1, 2": "2 columns",
        "select 'planted'": "other than a number",
        "select 'nan'": "not a finite number",
        "select count(*) from planted": "table",
    }.items():
        message = str(await failure(queue.open({"query": query})))
        assert says in message
        assert "planted" not in message


async def test_a_query_can_neither_write_nor_lock(queue):
    await queue.add(3)
    source = queue.open()
    for query, says in {
        f"delete from {queue.name}": "read-only",
        f"drop table {queue.name}": "read-only",
        f"select id from {queue.name} for update": "read-only",
        f"commit; set session transaction read write; delete from {queue.name}": "SQL",
        "select 1; select 2": "SQL",
    }.items():
        assert says in str(await failure(queue.open({"query": query})))
        assert (await source.read()).count == 3


async def test_the_first_query_cannot_free_the_second_to_write(queue):
    await queue.add(3)
    for query in ("commit", "set session transaction read write"):
        await failure(queue.open({"query": query, "heldQuery": f"delete from {queue.name}"}))
        assert (await queue.open().read()).count == 3


async def test_the_server_ends_a_slow_query_and_others_do_not_wait_for_it(queue):
    await queue.add(1)
    sleep = "pg_sleep(60) is null" if queue.type == "postgresql" else "sleep(60)"
    query = f"select count(*) from {queue.name} where {sleep}"
    slow = asyncio.create_task(queue.open({"query": query, "timeout": "1m"}).read())
    assert "raise timeout" in str(await failure(queue.open({"query": query, "timeout": "50ms"})))
    assert (await queue.open().read()).count == 1
    assert not slow.done()
    slow.cancel()
    await asyncio.wait([slow])


@pytest.mark.parametrize(("limit", "size"), [(100_000, 1_000_000), (2**24, 2_000_000)])
async def test_a_huge_value_is_not_read(queue, limit, size):
    queue.triggers.policy = Policy(timeout_s=20, max_reply_bytes=limit)
    error = await failure(queue.open({"query": f"select repeat('0', {size})"}))
    assert "message too long" in str(error)


async def test_held_work_comes_from_a_second_query(queue):
    await queue.add(5)
    await queue.take(2)
    reading = await queue.open({"heldQuery": queue.count("held")}).read()
    assert (reading.count, reading.held) == (3, 2)


async def test_triggers_share_a_connection_and_replace_it_unnoticed(queue, relay):
    await relay.up()
    sources = [queue.open({"query": f"select {n}"}, port=relay.port) for n in range(10)]
    assert [(await source.read()).count for source in sources] == list(range(10))
    assert len(relay.clients) == 1
    await relay.down()
    await relay.up()
    readings = await asyncio.gather(*(source.read() for source in sources))
    assert [reading.count for reading in readings] == list(range(10))
    await aeventually(lambda: len(relay.clients) <= 4)


async def test_a_shared_connection_is_not_lent_to_credentials_barred_from_its_host(queue):
    await queue.open().read()
    assert "may not be sent" in str(await failure(queue.open(hosts=["elsewhere"])))
