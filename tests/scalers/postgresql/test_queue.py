import asyncio
import base64
import gzip
import json
import re
import sys

import msgspec
import pytest

from jobtide.scalers.postgresql import client, commits, frameworks
from tests.scalers.harnesses.postgresql_queue import River
from tests.scalers.postgresql.frameworks import Oban, PgBoss, Pgmq, Procrastinate, SolidQueue
from tests.support.databases import PASSWORD, PgBouncer, PostgresServer
from tests.support.process import Server
from tests.support.waiting import aconsistently, aeventually
from tests.triggers.kit import failure

ALL = (Procrastinate, River, Oban, PgBoss, SolidQueue, Pgmq)
LIVE = "a check after commits, and a timer"


def each(*kinds):
    rows = [pytest.param(kind, id=kind.__name__, marks=kind.marks) for kind in kinds]
    return pytest.mark.parametrize("kind", rows)


@pytest.fixture
def kind():
    return River


async def numbers(source):
    reading = await source.read()
    return reading.waiting, reading.held


async def listening(queue, wakeup, metadata=None, **options):
    """A trigger whose wake-ups have begun, and an event that it sets."""
    woken = asyncio.Event()
    source = queue.open(metadata, signal=woken.set, **options)
    await source.read()
    await aeventually(lambda: source.wakeup, wakeup)
    woken.clear()
    return source, woken


@each(*ALL)
async def test_what_a_worker_could_take_waits_and_what_it_took_is_held(queue):
    # Times with no zone must not be read in the server's.
    queue.server.sql("alter role all set timezone = 'Asia/Tokyo'")
    queue.stack.callback(queue.server.sql, "alter role all reset timezone")
    source = queue.open()
    assert await numbers(source) == (0, 0)
    await queue.add(2, delay=3600)
    await queue.add(4, queue=f"{queue.name}_other")
    assert not (await source.read()).active
    await queue.add(3)
    assert await numbers(source) == (3, 0)
    await queue.take(2)
    reading = await source.read()
    assert (reading.count, reading.waiting, reading.held, reading.target) == (3, 1, 2, 1)
    assert reading.blind_spot == ""
    assert reading.only_waiting_is_free
    if queue.holder:
        assert [name.startswith(queue.holder) for name in reading.holders] == [True]
    else:
        assert reading.holders is None
    assert (await queue.open({"scaleOnInFlight": "false"}).read()).count == 1


@each(*ALL)
async def test_a_delayed_task_wakes_the_trigger_when_it_falls_due(queue, monkeypatch):
    monkeypatch.setattr(commits, "_EVERY_S", 0.05)
    source, woken = await listening(queue, "LISTEN, " * (queue.framework != "solid-queue") + LIVE)
    await queue.add(1, delay=1)
    while await asyncio.wait_for(woken.wait(), 30):
        woken.clear()
        if await numbers(source) == (1, 0):
            break
    await queue.take(1)
    assert await numbers(source) == (0, 1)


@each(Procrastinate, River, PgBoss, Pgmq)
async def test_the_frameworks_own_notify_wakes_the_trigger_of_that_queue(queue, monkeypatch):
    monkeypatch.setattr(commits, "_EVERY_S", 3600)
    _, woken = await listening(queue, f"LISTEN, {LIVE}")
    await queue.add(1, queue=f"{queue.name}_other")
    await aconsistently(woken.is_set, False, seconds=0.2)
    await queue.add(1)
    await asyncio.wait_for(woken.wait(), 30)


@each(Oban)
async def test_the_notify_of_oban_for_elixir_wakes_the_trigger(queue, monkeypatch):
    monkeypatch.setattr(commits, "_EVERY_S", 3600)
    _, woken = await listening(queue, f"LISTEN, {LIVE}")

    def notify(name, encode):
        payload = encode(json.dumps({"queue": name}).encode()).decode()
        queue.sql(f"select pg_notify('{queue.schema}.oban_insert', '{payload}')")

    for encode in (bytes, lambda text: base64.b64encode(gzip.compress(text))):
        woken.clear()
        notify("other", encode)
        await aconsistently(woken.is_set, False, seconds=0.2)
        notify(queue.name, encode)
        await asyncio.wait_for(woken.wait(), 30)


async def test_a_payload_is_read_once_however_many_queues_share_its_channel(queue, monkeypatch):
    monkeypatch.setattr(commits, "_EVERY_S", 3600)
    river, payloads = frameworks.FRAMEWORKS["river"], []

    def queue_in(payload):
        payloads.append(payload)
        return river.queue_in(payload)

    spied = msgspec.structs.replace(river, queue_in=queue_in)
    monkeypatch.setitem(frameworks.FRAMEWORKS, "river", spied)
    names = ("é", "é", "gone", "queue")
    heard = [await listening(queue, f"LISTEN, {LIVE}", {"queueName": name}) for name in names]
    await heard.pop(2)[0].aclose()
    for junk in ("", "[1]", "{", '{"queue": 1}', "é", "H4sI", '{"a":' + "[" * 7000):
        queue.sql(f"select pg_notify('{queue.schema}.river_insert', '{junk}')")
    await queue.add(1, queue="é")
    await aeventually(lambda: [woken.is_set() for _, woken in heard], [True, True, False])
    assert len(payloads) == 8


async def test_the_triggers_of_a_standby_try_to_listen_once_between_them(
    queue, authority, monkeypatch
):
    tries, connect = [], client.connect
    monkeypatch.setattr(client, "connect", lambda *given: tries.append(1) or connect(*given))
    with PostgresServer(authority) as standby:
        queue.server = standby
        await queue.install()
        standby.restart_as_standby()
        assert "connect to the primary" in str(await failure(queue.open(port=standby.port)))
        tries.clear()
        metadata = queue.metadata(standby.port) | {"query": "select 1", "targetQueryValue": 1}
        metadata |= {"listenChannel": "work"}
        for _ in range(5):
            parameters = queue.parameters(standby.port)
            source = queue.triggers.open("postgresql", metadata, parameters, signal=lambda: None)
            await source.read()
            await aeventually(lambda s=source: "is a standby" in s.wakeup)
        assert len(tries) == 2


async def test_a_role_that_can_only_read_is_enough_and_hidden_rows_are_an_error(queue):
    role = queue.name
    await queue.add(2)
    queue.sql(f"""
        create role {role} login password '{PASSWORD}';
        alter role {role} set default_transaction_read_only = on
    """)
    assert "USAGE on the schema" in str(await failure(queue.open({"userName": role})))
    queue.sql(f"grant usage on schema {queue.schema} to {role}")
    assert "SELECT on the" in str(await failure(queue.open({"userName": role})))
    queue.sql(f"grant select on all tables in schema {queue.schema} to {role}")
    source, _ = await listening(queue, f"LISTEN, {LIVE}", {"userName": role})
    assert await numbers(source) == (2, 0)
    queue.sql("alter table river_job enable row level security")
    assert "BYPASSRLS" in str(await failure(source))
    queue.sql(f"alter role {role} bypassrls")
    assert await numbers(source) == (2, 0)


async def test_a_change_with_no_notify_wakes_it_even_behind_a_pooler(queue, monkeypatch):
    monkeypatch.setattr(commits, "_EVERY_S", 0.05)
    await queue.add(1, delay=3600)
    with PgBouncer(queue.server) as pooler:
        source, woken = await listening(queue, LIVE, {"dbName": "transaction"}, port=pooler.port)
        queue.sql("create table unrelated ()")
        await aconsistently(woken.is_set, False, seconds=0.3)
        queue.sql("update river_job set scheduled_at = now()")
        await asyncio.wait_for(woken.wait(), 30)
        assert await numbers(source) == (1, 0)


async def test_nothing_is_counted_again_while_nothing_is_committed(monkeypatch):
    monkeypatch.setattr(commits, "_EVERY_S", 0.01)
    state, counted = ["a"], []

    async def snapshot():
        return state[0]

    async def differs():
        counted.append(state[0])
        return state[0] == "b"

    changes = commits.Commits().follow(snapshot, differs)
    await anext(changes)
    change = asyncio.ensure_future(anext(changes))
    await aeventually(lambda: counted, ["a"])
    await aconsistently(lambda: counted, ["a"], seconds=0.2)
    state[0] = "b"
    assert await change
    assert counted == ["a", "b"]


@each(River, Oban, PgBoss, Pgmq)
async def test_a_dead_workers_task_waits_where_a_new_worker_gets_it(queue):
    await queue.add(1)
    await queue.take(1)
    await queue.abandon()
    reading = await (source := queue.open()).read()
    assert (reading.waiting, reading.held) == (1, 0)
    assert bool(reading.blind_spot) == (queue.framework == "pg-boss")
    assert not reading.holders
    if queue.framework == "pg-boss":
        await queue.tell("rescue")
    if queue.framework != "river":
        await queue.take(1)
        assert await numbers(source) == (0, 1)


@each(Procrastinate, Oban)
async def test_a_dead_workers_task_waits_only_if_workers_are_said_to_rescue(queue):
    await queue.add(1)
    await queue.take(1)
    rescuing = queue.open({"rescueAfter": "10m"})
    assert await numbers(rescuing) == (0, 1)
    await queue.abandon()
    # Oban for Elixir has no such table.
    queue.sql("alter table if exists oban_leaders rename to away")
    reading = await queue.open().read()
    assert (reading.waiting, reading.held) == (0, queue.framework == "oban")
    assert "set rescueAfter" in reading.blind_spot
    assert await numbers(rescuing) == (1, 0)
    assert (await rescuing.read()).blind_spot == ""
    queue.sql("alter table if exists away rename to oban_leaders")
    if queue.framework == "procrastinate":
        await queue.tell("rescue")
    await queue.take(1)
    assert await numbers(rescuing) == (0, 1)


@each(River, PgBoss, Oban, SolidQueue)
async def test_a_dead_workers_task_that_will_never_run_again_is_not_counted(queue):
    await queue.add(1)
    await queue.take(1)
    await queue.abandon()
    last_try = {
        "river": "update river_job set max_attempts = 1",
        "oban": "update oban_jobs set max_attempts = 1",
        "pg-boss": "update job set retry_limit = 0",
    }
    queue.sql(last_try.get(queue.framework, ""))
    assert await numbers(queue.open({"rescueAfter": "1h"})) == (0, 0)


async def test_a_long_task_is_held_while_rivers_leader_lives_and_wakes_it_after(queue, monkeypatch):
    monkeypatch.setattr(commits, "_EVERY_S", 3600)
    await queue.add(1)
    await queue.take(1)
    await queue.abandon()
    assert await numbers(queue.open({"rescueAfter": "3h"})) == (0, 1)
    columns = "leader_id, elected_at, expires_at"
    queue.sql(f"insert into river_leader ({columns}) values ('a', now(), now() + '1 h')")
    source, woken = await listening(queue, f"LISTEN, {LIVE}")
    assert await numbers(source) == (0, 1)
    queue.sql("update river_leader set expires_at = now() + '0.5 s'")
    while await numbers(source) != (1, 0):
        await asyncio.wait_for(woken.wait(), 30)
        woken.clear()


@each(River, SolidQueue)
async def test_nothing_waits_in_a_paused_queue(queue):
    await queue.add(3)
    await queue.add(1, delay=-1)
    await queue.take(1)
    await queue.pause()
    assert await numbers(queue.open()) == (0, 1)


@each(Procrastinate)
async def test_a_lock_of_procrastinate_lets_only_its_first_task_wait(queue):
    await queue.add(3, lock="plain")
    await queue.add(1, lock="elsewhere", queue="other")
    await queue.add(1, lock="elsewhere")
    await queue.add(1, lock="later", delay=3600)
    await queue.add(1, lock="later")
    await queue.add(1, lock="overtaken", delay=3600)
    await queue.add(1, lock="overtaken", priority=5)
    await queue.add(1, lock="outranked")
    await queue.add(1, lock="outranked", priority=5, queue="other")
    await queue.add(2, priority=-1)
    source = queue.open()
    assert await numbers(source) == (4, 0)
    await queue.tell("work", n=20)
    await aeventually(lambda: numbers(source), (0, 4))
    await aconsistently(lambda: numbers(source), (0, 4), seconds=0.3)
    await queue.abandon()
    assert await numbers(source) == (0, 0)
    assert await numbers(queue.open({"rescueAfter": "30s"})) == (4, 0)


@each(Procrastinate, PgBoss)
async def test_tasks_behind_a_taken_lock_do_not_hide_those_past_the_limit(queue, monkeypatch):
    monkeypatch.setattr(frameworks, "MOST_TASKS", 5)
    key = "lock"
    if queue.framework == "pg-boss":
        key = "singletonKey"
        queue.sql(f"update queue set policy = 'singleton' where name = '{queue.name}'")
    await queue.add(9, **{key: "busy"})
    await queue.take(1)
    await queue.add(2, **{key: "free"})
    assert await numbers(queue.open()) == (1, 1)


@each(PgBoss)
async def test_the_policies_of_pg_boss_let_as_many_wait_as_it_hands_out(queue):
    sizes = {"standard": 5, "short": 2, "singleton": 2, "stately": 2, "key_strict_fifo": 2}
    for policy, size in (sizes | {"exclusive": 2}).items():
        await queue.tell("create", queue=policy, policy=policy)
        await queue.add(3, queue=policy, singletonKey="a")
        await queue.add(2, queue=policy, singletonKey="b")
        source = queue.open({"queueName": policy})
        assert await numbers(source) == (size, 0), policy
        await queue.tell("work", n=9, queue=policy)
        assert await numbers(source) == (0, size), policy
    queue.sql("update job set retry_limit = 0 where state = 'active'")
    await queue.abandon()
    for _ in ("as they expire", "once they have failed"):
        assert await numbers(queue.open({"queueName": "singleton"})) == (2, 0)
        assert await numbers(queue.open({"queueName": "key_strict_fifo"})) == (0, 0)
        await queue.tell("rescue")


@each(PgBoss)
async def test_pg_boss_has_heartbeats_dependencies_and_a_list_of_queues(queue):
    await queue.add(2, heartbeatSeconds=60)
    await queue.take(1)
    queue.sql("update job set blocked = true where state = 'created'")
    assert await numbers(source := queue.open()) == (0, 1)
    queue.sql("update job set heartbeat_on = now() - interval '61 s'")
    assert await numbers(source) == (1, 0)
    assert "queueName: no such queue" in str(await failure(queue.open({"queueName": "typo"})))


@each(PgBoss)
async def test_a_task_of_pg_boss_stays_held_while_no_worker_may_look_for_expired_ones(queue):
    await queue.add(1)
    await queue.take(1)
    await queue.tell("rescue")
    await queue.abandon()
    await queue.tell("rescue")
    assert await numbers(source := queue.open()) == (0, 1)
    queue.sql("update queue set monitor_claim_on = monitor_claim_on - interval '1 min'")
    assert await numbers(source) == (1, 0)
    await queue.tell("rescue")
    await queue.take(1)


@each(Pgmq, PgBoss)
async def test_each_task_gets_one_job_with_no_poll_and_no_job_is_idle(queue):
    worker = {
        "name": "worker",
        "command": ["sh", "-c", """echo '["once", {}]' | "$@" """, "-", *queue.command()],
        "env": [{"name": "PASSWORD", "value": PASSWORD}],
    }
    metadata = {key: str(value) for key, value in queue.metadata(queue.port).items()}
    spec = {
        "pollingInterval": 3600,
        "jobTargetRef": {"template": {"spec": {"containers": [worker]}}},
        "triggers": [{"type": queue.type, "metadata": metadata | {"passwordFromEnv": "PASSWORD"}}],
    }
    job = {"apiVersion": "jobtide.sh/v1alpha1", "kind": "ScaledJob", "metadata": {"name": "work"}}
    (file := queue.folder / "work.yaml").write_text(json.dumps(job | {"spec": spec}))
    command = [sys.executable, "-m", "jobtide", "run", "--state-dir", queue.folder / "state", file]

    def taken():
        return len(set(re.findall(r"\| took (\S+)", runner.log)))

    await queue.add(1)
    await queue.add(2, delay=3600)
    with Server(command, log=queue.folder / "log") as runner:
        await aeventually(taken, 1)
        await queue.add(2)
        await aeventually(taken, 3)
        await queue.add(1, delay=2)
        await aeventually(taken, 4)
        if queue.framework == "pgmq":
            await queue.add(1, delay=3600)
            # As a worker leaves it that has read it and died.
            newest = f"select max(msg_id) from q_{queue.name}"
            dead = "read_ct = 1, vt = now() + '2 s'"
            queue.sql(f"update q_{queue.name} set {dead} where msg_id = ({newest})")
            await aeventually(taken, 5)
        await aconsistently(lambda: "| idle" in runner.log, False, seconds=1.5)


@each(SolidQueue)
async def test_a_semaphore_of_solid_queue_locks_tasks_out_until_it_expires(queue):
    await queue.add(2, delay=-1, key="open")
    await queue.add(2, delay=-1, key="closed")
    await queue.add(2, delay=-1, key="also closed", blocked=True)
    await queue.add(2, delay=3600, key="not released yet", blocked=True)
    queue.sql(f"""
        insert into solid_queue_semaphores (key, value, expires_at, created_at, updated_at)
        select key, 0, {queue.now} + '1 h', now(), now()
        from unnest(array['closed', 'also closed']) as key
    """)
    assert await numbers(source := queue.open()) == (1, 0)
    queue.sql(f"update solid_queue_semaphores set expires_at = {queue.now}")
    assert await numbers(source) == (3, 0)


COPIES = {
    "procrastinate": ("procrastinate_jobs", "queue_name, task_name, scheduled_at, lock"),
    "oban": ("oban_jobs", "queue, worker, state, scheduled_at"),
    "pg-boss": ("job", "name, start_after, policy"),
    "pgmq": ("q_{}", "vt"),
}


@each(*ALL)
async def test_a_read_looks_at_a_bounded_number_of_rows(queue, monkeypatch):
    monkeypatch.setattr(frameworks, "MOST_TASKS", 100)
    if copy := COPIES.get(queue.framework):
        await queue.add(1)
        await queue.add(1, delay=3600)
        table, columns = copy[0].format(queue.name), copy[1]
        rows = f"select {columns} from {table}, generate_series(1, 5000)"
        queue.sql(f"insert into {table} ({columns}) {rows}")
    else:
        await queue.add(5000)
        await queue.add(5000, delay=3600)

    def rows_read(plan):
        passed = plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)
        own = passed * plan["Actual Loops"] if "Relation Name" in plan else 0
        return own + sum(map(rows_read, plan.get("Plans", ())))

    settings = "; ".join(f"set {setting}" for setting in frameworks.SETTINGS)
    query = frameworks.FRAMEWORKS[queue.framework].query(queue.name)
    explain = f"explain (analyze, format json) execute q('{queue.name}', '1 h')"
    for before in ("", "analyze"):
        [found] = json.loads(queue.sql(f"{before}; {settings}; prepare q as {query}; {explain}"))
        assert rows_read(found["Plan"]) <= 2000
    reading = await queue.open().read()
    assert reading.waiting == 100
    assert "Only the first" in reading.blind_spot


async def test_names_are_never_sql(queue):
    queue.sql(f'alter schema {queue.schema} rename to "{queue.name} ""; --"')
    queue.schema, odd = f'"{queue.name} ""; --"', "a'; {table} $1 --"
    await queue.add(2)
    queue.sql(f"update river_job set queue = $odd${odd}$odd$")
    metadata = {"schema": "", "prefix": f'{queue.name} "; --', "queueName": odd}
    assert (await queue.open(metadata).read()).count == 2
    for framework in frameworks.FRAMEWORKS.keys() - {"river"}:
        error = await failure(queue.open({"framework": framework, "queueName": f'"{odd}'}))
        assert error.setup
        assert f"the tables of {framework}" in str(error)


async def test_it_shares_connections_with_the_type_postgresql(queue, relay):
    await relay.up()
    metadata = queue.metadata(relay.port) | {"query": "select 1", "targetQueryValue": 1}
    await queue.triggers.read("postgresql", metadata, queue.parameters(relay.port))
    for name in "abc":
        await queue.open({"queueName": name}, port=relay.port).read()
    assert len(relay.clients) == 1


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"framework": "celery"}, "framework: "),
        ({"framework": "solid-queue", "queueName": "mail*"}, "queueName: cannot have *"),
        ({"queueName": "a\0b"}, "queueName: holds a NUL"),
        ({"schema": "s" * 64}, "schema: use a name of at most"),
        ({"rescueAfter": "0"}, "rescueAfter: use a duration"),
        ({"timeout": "1h"}, "timeout: use a duration"),
    ],
)
async def test_a_bad_value_is_named(queue, metadata, words):
    assert words in str(await failure(queue.open(metadata)))
