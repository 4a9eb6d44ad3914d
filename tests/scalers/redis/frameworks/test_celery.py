import asyncio
import json
import random
import signal
import time
import uuid
from datetime import UTC, datetime, timedelta, timezone

import pytest

from jobtide.scalers.redis.frameworks import celery
from tests.scalers.redis.frameworks.harness import kill
from tests.scalers.redis.frameworks.libraries import Celery, python
from tests.support.waiting import aconsistently, aeventually

DISTANT = "2100-01-01T00:00:00+00:00"
_WITH_MORE = "import worker; worker.app.conf.imports = ['more']; worker.main()"


@pytest.fixture
def kind():
    return Celery


@pytest.fixture(scope="module")
def written():
    return {}


@pytest.fixture
async def message(queue, written):
    """A function from an ETA to the text of a message as Celery writes it."""
    if not written:
        await queue.add(1)
        written[queue.name] = queue.data.run("RPOP", queue.name)
    [(name, text)] = written.items()
    sample = json.loads(text.replace(name, queue.name))
    return lambda eta: json.dumps(sample | {"headers": sample["headers"] | {"eta": eta}})


def unacked(queue):
    return sum(queue.name in text for text in queue.data.run("HVALS", "unacked"))


def hold(queue, name, count, *, taken_at=None, prefix=""):
    """Notes tasks of the queue `name` as a worker does, and returns their tags."""
    tags = [str(uuid.uuid4()) for _ in range(count)]
    with queue.data.client() as client, client.pipeline() as commands:
        at = time.time() if taken_at is None else taken_at
        commands.zadd(f"{prefix}unacked_index", dict.fromkeys(tags, at))
        commands.hset(f"{prefix}unacked", mapping=dict.fromkeys(tags, json.dumps([{}, "", name])))
        commands.execute()
    return tags


async def test_a_task_with_a_priority_is_counted(queue):
    watch = queue.watch()
    await watch.until(0, 0)
    await queue.add(1, seconds=0, priority=6)
    await watch.until(1, 0)
    assert queue.data.run("LLEN", queue.name) == 0
    assert await queue.work_once() == ["started task0", "finished task0"]
    await watch.until(0, 0)


@pytest.mark.parametrize(("acks_late", "waiting"), [(True, 5), (False, 4)])
async def test_prefetched_tasks_are_held_and_so_is_a_running_one_with_late_acks(
    queue, acks_late, waiting
):
    queue.config = {"task_acks_late": acks_late}
    await queue.add(9)
    watch = queue.watch({"acksLate": acks_late})
    await queue.take(4)
    reading = await watch.until(waiting, 4)
    assert (reading.count, reading.includes_held) == (waiting + 4, acks_late)


async def test_an_eta_task_counts_only_once_it_is_due(queue):
    await queue.add(4, delay_s=3600)
    watch = queue.watch()
    assert not (await watch.until(0, 0)).active
    await queue.add(1, name="soon", seconds=0, delay_s=0.5)
    await watch.until(1, 0)
    assert await queue.work_once() == ["started soon0", "finished soon0"]
    await watch.until(0, 0)
    assert queue.data.run("LLEN", queue.name) == 4


@pytest.mark.slow
async def test_a_killed_workers_due_tasks_wait_after_the_visibility_timeout(queue):
    await queue.add(2, delay_s=3600)
    await queue.add(1, seconds=1)
    watch = queue.watch({"visibilityTimeout": 2})
    worker = await queue.take(1)
    await watch.until(0, 1)
    await kill(worker)
    assert unacked(queue) == 3
    await watch.until(1, 0)
    env = queue.env | {"VISIBILITY_TIMEOUT": "2"}
    assert "finished task0" in await queue.run(*queue.example_worker(), **env)
    await watch.until(0, 0)


async def test_the_examples_worker_gives_its_task_back_on_sigterm(queue):
    await queue.add(1)
    worker = await queue.spawn(*queue.example_worker(), **queue.env)
    assert await asyncio.wait_for(worker.stdout.readline(), 60) == b"started task0\n"
    worker.terminate()
    assert await worker.wait() == 128 + signal.SIGTERM
    assert await queue.watch().numbers() == (1, 0)


async def test_the_examples_worker_loses_no_task_to_sigterm_as_it_pops_one(queue):
    await queue.add(2, delay_s=3600)
    code = (
        "import signal, worker; from kombu.transport.redis import QoS; note = QoS.append;"
        " QoS.append = lambda *args: (signal.raise_signal(signal.SIGTERM), note(*args));"
        " worker.main()"
    )
    worker = await queue.spawn(python(), "-c", code, **queue.env)
    assert await asyncio.wait_for(worker.wait(), 60) == 128 + signal.SIGTERM
    assert (queue.data.run("LLEN", queue.name), unacked(queue)) == (2, 0)


@pytest.mark.parametrize(
    ("error", "left"),
    [("Reject(requeue=True)", 1), ("task.retry(countdown=0)", 1), ("ValueError()", 0)],
)
async def test_the_examples_worker_finds_a_listed_modules_task_and_heeds_its_error(
    queue, message, error, left
):
    (queue.folder / "more.py").write_text(
        "from worker import Reject, app\n"
        f"@app.task(bind=True, name='handle-more')\ndef fail(task, *_): raise {error}"
    )
    queue.data.run("LPUSH", queue.name, message(None).replace('"handle"', '"handle-more"'))
    await queue.run(python(), "-c", _WITH_MORE, **queue.env)
    assert await queue.watch().numbers() == (left, 0)


async def test_expired_tasks_stay_held_while_a_dead_worker_has_the_lock_to_restore_them(queue):
    queue.keys = {"keyPrefix": queue.name}
    hold(queue, queue.name, 1, taken_at=0, prefix=queue.name)
    queue.data.run("SET", f"{queue.name}unacked_mutex", "a worker", "PX", 500)
    watch = queue.watch()
    assert await watch.numbers() == (0, 1)
    await watch.until(1, 0)


async def test_a_running_task_stays_held_under_thousands_of_other_queues_tasks(queue):
    queue.keys = {"keyPrefix": queue.name}
    hold(queue, "other", 2000, prefix=queue.name)
    [tag] = hold(queue, queue.name, 1, prefix=queue.name)
    source = queue.open()
    assert (await source.read()).held == 1
    hold(queue, "other", 2000, prefix=queue.name)
    assert [(await source.read()).held for _ in range(15)] == [1] * 15
    queue.data.run("ZADD", f"{queue.name}unacked_index", "XX", "INCR", -3600, tag)
    assert (await source.read()).waiting == 1
    queue.data.run("HDEL", f"{queue.name}unacked", tag)
    assert (await source.read()).count == 0


async def test_only_a_queue_that_may_hold_a_task_is_woken_by_any_queues_takes(queue, monkeypatch):
    monkeypatch.setattr(celery.Celery, "held_lag_s", 0)
    idle, busy = queue.watch(), queue.watch({"queueName": f"{queue.name}-2"})
    hold(queue, f"{queue.name}-2", 1)
    await idle.until(0, 0)
    await busy.until(0, 1)
    hold(queue, f"{queue.name}-2", 1)
    await busy.until(0, 2)
    assert idle.signals == 0

    # A push that goes straight to a blocked worker, which notes it only after the next read.
    monkeypatch.setattr(celery.Celery, "held_lag_s", 60)
    with queue.data.client() as client:
        client.pipeline().lpush(queue.name, "a task").rpop(queue.name).execute()
    await aeventually(lambda: idle.signals)
    await idle.until(0, 0)
    hold(queue, queue.name, 1)
    await idle.until(0, 1)


async def test_other_queues_tasks_do_not_keep_an_idle_queue_searching(queue, monkeypatch):
    monkeypatch.setattr(celery.Celery, "held_lag_s", 0)
    queue.keys = {"keyPrefix": queue.name}
    hold(queue, "other", 1100, prefix=queue.name)
    watch = queue.watch()
    for _ in range(15):
        hold(queue, "other", 1, prefix=queue.name)
        await watch.source.read()
    signals = watch.signals
    await aconsistently(lambda: watch.signals, signals, seconds=0.4)


async def test_the_checkpoint_outlasts_another_queues_take(queue):
    watch = queue.watch()
    first = (await watch.until(0, 0)).checkpoint
    hold(queue, "other", 1)
    assert (await watch.source.read()).checkpoint == first is not None


@pytest.mark.parametrize("length", [1, 400])
async def test_any_text_can_be_a_queues_name(queue, length):
    queue.name += 'é "%s" \\ [a-z]* {a},' + "b" * length
    await queue.add(2)
    await queue.do("assert app.amqp.queues[os.environ['QUEUE']](app.connection().channel()).get()")
    assert await queue.watch().numbers() == (1, 1)


async def test_the_transports_options_are_keys(queue):
    options = {"global_keyprefix": "app:", "sep": ":", "priority_steps": list(range(10))}
    options |= {"unacked_key": "taken", "unacked_index_key": "taken-at"}
    queue.config = {"broker_transport_options": options}
    for priority in (0, 1, 8):
        await queue.add(1, priority=priority)
    keys = {"keyPrefix": "app:", "separator": ":"}
    watch = queue.watch(keys | {"unackedKey": "taken", "unackedIndexKey": "taken-at"})
    await queue.do("message = app.connection().SimpleQueue(os.environ['QUEUE']).get()")
    await watch.until(2, 1)


@pytest.mark.parametrize(("exchange", "bound"), [("direct", "a.b-c"), ("topic", "*.b-c")])
async def test_a_held_task_is_its_own_queues_whatever_its_route(queue, exchange, bound):
    await queue.do(
        f"from kombu import Exchange, Queue; way = Exchange('{queue.name}-x', '{exchange}');"
        f" channel = app.connection().channel(); ours = Queue('{queue.name}', way, '{bound}');"
        f" other = Queue('{queue.name}-2', way, 'a.b')"
    )
    for target, key in [("ours", "a.b-c"), ("other", "a.b"), ("other", "a.b")]:
        await queue.do(
            f"handle.apply_async(('', 0), queue={target}, exchange=way, routing_key='{key}');"
            f" assert {target}(channel).get()"
        )
    assert await queue.watch().numbers() == (0, 1)
    assert await queue.watch({"queueName": f"{queue.name}-2"}).numbers() == (0, 2)


async def test_an_eta_is_read_in_any_zone_and_on_any_day(queue, message):
    chance, source = random.Random(1), queue.open()
    now = datetime.now(UTC)
    for sign, waiting in [(1, 0), (-1, 200)]:
        texts = []
        for n in range(200):
            zone = timezone(timedelta(minutes=15 * chance.randint(-48, 56)))
            at = now + sign * timedelta(minutes=2, days=chance.randint(0, 3000) * (n % 2))
            text = at.astimezone(zone).isoformat() if n % 5 else f"{at:%Y-%m-%dT%H:%M:%S}"
            texts.append(message(text))
        queue.data.run("LPUSH", queue.name, *texts)
        assert (await source.read()).waiting == waiting


async def test_what_is_no_message_waits_for_a_worker_to_drop_it(queue):
    odd = ['"eta": "', '{"headers": 1, "eta": "x"}', '{"headers": {"eta": "soon"}}', b"\xff"]
    queue.data.run("LPUSH", queue.name, *odd)
    assert await queue.watch().numbers() == (4, 0)


@pytest.mark.parametrize(
    ("parts", "least", "most"),
    [
        pytest.param([(None, 20_000)], 20_000, 20_000, id="all due"),
        pytest.param([(DISTANT, 5000)], 0, 0, id="none due"),
        pytest.param([(DISTANT, 5000), (None, 3)], 3, 3, id="the newest are due"),
        pytest.param([(None, 1), (DISTANT, 1)] * 2500, 2400, 2600, id="every other one"),
        pytest.param([(DISTANT, 1500), (None, 2), (DISTANT, 1500)], 1, 2, id="in the middle"),
    ],
)
async def test_a_long_queue_is_estimated(queue, message, parts, least, most):
    queue.data.run("LPUSH", queue.name, *(t for eta, n in parts for t in [message(eta)] * n))
    watch = queue.watch()

    async def fits():
        return least <= (await watch.numbers())[0] <= most

    await aeventually(fits)
    assert bool(watch.reading.blind_spot) == (least < 20_000)
    for _ in range(12):
        assert least <= (await watch.source.read()).waiting <= most


@pytest.mark.slow
async def test_a_task_that_falls_due_deep_in_a_long_queue_is_returned_to(queue, message):
    at = time.time() + 2
    soon, distant = message(datetime.fromtimestamp(at, UTC).isoformat()), message(DISTANT)
    queue.data.run("LPUSH", queue.name, *[distant] * 1200, soon, *[distant] * 1200)
    watch = queue.watch()
    for _ in range(10):
        await watch.source.read()
    await watch.until(1, 0)
    assert time.time() > at
