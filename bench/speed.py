"""How soon messages become Jobs."""

import asyncio
import random
import statistics
import time

from bench.figures import Figure
from bench.stage import Stage, Subject, staged
from bench.wire import WRITERS, nth, wired
from tests.support.control_plane import CONTROLLERS
from tests.support.kubelet import Kubelet, Pod
from tests.support.manifests import job
from tests.support.redis_queue import RedisQueue
from tests.support.waiting import eventually

_SAMPLES = 31
_BURST = 1000
# Long enough for a duplicate to appear, and for the server to finish with what came before.
_SETTLE_S = 3


def latency(subject: Subject) -> list[Figure]:
    """One message at a time, in turn with one bare Job create."""
    with staged(subject) as stage, RedisQueue(stage.redis) as queue:
        stage.start_operator()
        stage.apply(queue.trigger())
        pushes, creates = asyncio.run(_push_and_create_in_turn(stage, queue))
        jobs = stage.count("Job")
    floor = statistics.median(creates)
    median = statistics.median(pushes)
    return [
        Figure("Message pushed to Job stored, median", median, "ms", floor, most=4, relative=True),
        Figure("… slowest", max(pushes), "ms", max(creates)),
        Figure("Jobs", jobs, least=_SAMPLES, most=_SAMPLES),
    ]


async def _push_and_create_in_turn(
    stage: Stage, queue: RedisQueue
) -> tuple[list[float], list[float]]:
    chance, pushes, creates = random.Random(1), [], []
    path = stage.collection("Job", "default")
    async with wired(stage) as wire, wire.new_jobs() as shown:
        await wire.create(path, [job("opens-the-connection")])
        for number in range(_SAMPLES):
            await asyncio.sleep(chance.uniform(0.1, 0.6))
            creates.append(1000 * await wire.create(path, [job(f"bare-{number}")]))
            await asyncio.sleep(chance.uniform(0.1, 0.6))
            began = time.monotonic()
            queue.push()
            pushes.append(1000 * (await nth(shown) - began))
    return pushes, creates


def burst(subject: Subject) -> list[Figure]:
    """1,000 messages at once, against 32 bare writers."""
    figures = []
    for controllers, where in (((), "API server alone"), (CONTROLLERS, "with the Job controller")):
        with staged(subject, controllers=controllers) as stage:
            floor_s = asyncio.run(_write_bare(stage))
        with staged(subject, controllers=controllers) as stage, RedisQueue(stage.redis) as queue:
            stage.start_operator()
            stage.apply(queue.trigger(), maxReplicaCount=2 * _BURST)
            took_s = asyncio.run(_push_burst(stage, queue))
            time.sleep(_SETTLE_S)
            jobs = stage.count("Job")
        what = f"{_BURST:,} messages to Jobs, {where}"
        figures += [
            Figure(what, took_s, "s", floor_s, most=2, relative=True),
            Figure("… Jobs", jobs, least=_BURST, most=_BURST),
        ]
    return figures


async def _write_bare(stage: Stage) -> float:
    path = stage.collection("Job")
    async with wired(stage) as wire, wire.new_jobs() as shown:
        await wire.create(f"{path}?dryRun=All", [job("opens-the-connections")] * WRITERS)
        await asyncio.sleep(1)
        began = time.monotonic()
        await wire.create(path, [job(f"bare-{number}") for number in range(_BURST)])
        return await nth(shown, _BURST) - began


async def _push_burst(stage: Stage, queue: RedisQueue) -> float:
    async with wired(stage) as wire, wire.new_jobs() as shown:
        await asyncio.sleep(1)
        began = time.monotonic()
        queue.push(_BURST)
        return await nth(shown, _BURST) - began


def slots(subject: Subject) -> list[Figure]:
    """100 one-second messages through 20 slots."""
    messages, most, work_s = 100, 20, 1
    done: list[float] = []

    def worker(pod: Pod) -> None:
        if queue.pop() and pod.sleep(work_s):
            done.append(time.monotonic())

    with (
        staged(subject) as stage,
        RedisQueue(stage.redis) as queue,
        Kubelet(stage.kube, worker=worker) as kubelet,
    ):
        stage.start_operator()
        stage.apply(queue.trigger(), maxReplicaCount=most)
        began = time.monotonic()
        queue.push(messages)
        eventually(lambda: len(done), messages, timeout=600)
        time.sleep(_SETTLE_S)
    what, floor_s = f"{messages} one-second messages through {most} slots", messages * work_s / most
    return [
        Figure(what, max(done) - began, "s", floor_s, most=2.4, relative=True),
        Figure("Pods at once", kubelet.peak, most=most),
        Figure("Pods in all", len(kubelet.pods()), floor=messages),
    ]
