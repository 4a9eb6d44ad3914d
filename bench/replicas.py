"""How soon messages become replicas."""

import asyncio
import random
import statistics
import time
from collections import defaultdict

from bench.figures import Figure
from bench.stage import Stage, Subject, staged
from bench.wire import Counts, Wire, wired
from tests.support.control_plane import WORKLOAD_CONTROLLERS
from tests.support.manifests import redis_trigger
from tests.support.waiting import eventually
from tests.support.workloads import scaled_object, workload

_SAMPLES = 31
_BURST = 20
_PATIENCE_S = 300


def replicas(subject: Subject) -> list[Figure]:
    """ScaledObjects from 0 to 1 replica, in turn with a bare write of /scale, and from 1 to 20."""
    names = [f"work-{number}" for number in range(_SAMPLES)]
    with staged(subject, controllers=WORKLOAD_CONTROLLERS) as stage:
        stage.start_with_metrics_api()
        for name in names:
            stage.kube.create(workload(name=f"bare-{name}"))
            _apply(stage, name, 0)
        _apply(stage, "burst", 1)
        eventually(lambda: stage.ready("ScaledObject"), _SAMPLES + 1)
        time.sleep(3)
        pushed, shown, writes = asyncio.run(_push_and_write_in_turn(stage, names))
    pushes = [1000 * (shown[name][0].at - pushed[name]) for name in names]
    floor, median = statistics.median(writes), statistics.median(pushes)
    burst_s = shown["burst"][-1].at - pushed["burst"]
    # Under keda.sh the HPA sets the pace.
    most_s, most_writes = (2, 1) if subject.group == "jobtide.sh" else (None, None)
    return [
        Figure("Push to scale stored, median", median, "ms", floor, most=3, relative=True),
        Figure("… slowest", max(pushes), "ms", max(writes)),
        Figure(f"1 to {_BURST} replicas", burst_s, "s", floor / 1000, most=most_s),
        Figure("… writes", len(shown["burst"]), floor=1, most=most_writes),
    ]


def _apply(stage: Stage, name: str, least: int) -> None:
    spec = {"pollingInterval": stage.subject.polling_interval_s, "minReplicaCount": least}
    trigger = redis_trigger(stage.redis.address, name)
    stage.kube.create(workload(name=name, replicas=least))
    stage.kube.create(scaled_object(trigger, name=name, group=stage.subject.group, **spec))


async def _push_and_write_in_turn(
    stage: Stage, names: list[str]
) -> tuple[dict[str, float], Counts, list[float]]:
    """The pushes take about 30 s, so an operator that polls is met at every phase of its polls."""
    chance, pushed, writes = random.Random(1), {}, []
    shown: Counts = defaultdict(list)
    with stage.redis.client() as redis:
        async with wired(stage) as wire, wire.new_counts(shown), asyncio.timeout(_PATIENCE_S):
            await _scale(stage, wire, f"bare-{names[0]}", 0)
            redis.ping()
            pushed["burst"] = time.monotonic()
            redis.rpush("burst", *range(_BURST))
            await asyncio.sleep(2)
            for name in names:
                await asyncio.sleep(chance.uniform(0.3, 0.7))
                writes.append(await _scale(stage, wire, f"bare-{name}", 1))
                await asyncio.sleep(chance.uniform(0.3, 0.7))
                pushed[name] = time.monotonic()
                redis.rpush(name, "message")
            while not all(shown[name] for name in pushed) or shown["burst"][-1].replicas < _BURST:
                await asyncio.sleep(0.5)
    return pushed, shown, writes


async def _scale(stage: Stage, wire: Wire, name: str, count: int) -> float:
    path = f"{stage.collection('Deployment')}/{name}/scale"
    return 1000 * await wire.patch(path, {"spec": {"replicas": count}})
