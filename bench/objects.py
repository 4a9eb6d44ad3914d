"""What a large, steady fleet of ScaledObjects costs, and how fast their HPAs are answered."""

import asyncio
import contextlib
import random
import statistics
import time

from bench.cost import IDLE_S, settle, watch
from bench.figures import Figure
from bench.kinds import ScaledObjects, names_of
from bench.stage import HPA_SYNC_S, POLL_S, Stage, Subject, staged
from bench.wire import wired
from tests.support.aggregation import API
from tests.support.control_plane import WORKLOAD_CONTROLLERS
from tests.support.waiting import eventually

_PODS_EACH = 2
_READS = 1000
# For an operator that answers slowly.
_LONGEST_READING_S = 60


def objects(subject: Subject) -> list[Figure]:
    """ScaledObjects that poll one Redis every 5 s, each with a Deployment of 2 pending pods."""
    size, has_hpas = subject.fleet_size, subject.group == "keda.sh"
    names, scale = names_of(size), max(size / 1000, 1)
    controllers = ["horizontalpodautoscaling"] if subject.bare_pods else WORKLOAD_CONTROLLERS
    with staged(subject, audited=True, controllers=controllers) as stage:
        operator = stage.start_with_metrics_api()
        idle = watch(stage, operator, IDLE_S)
        asyncio.run(_populate(stage, names))
        eventually(lambda: stage.count("Pod"), size * _PODS_EACH, timeout=300 * scale, interval=1)
        # An operator that falls short is still measured, and these counts tell.
        with contextlib.suppress(AssertionError):
            eventually(lambda: _working(stage), size, timeout=300 * scale, interval=3 * scale)
        settle(stage, operator, longest_s=60 * scale)
        cost = watch(stage, operator, subject.window_s)
        working, pods = _working(stage), stage.count("Pod")
        reads = asyncio.run(_read_in_turn(stage, names)) if has_hpas else None
    # An operator that skips reads would look cheap. One of each kind may fall outside the window.
    least = size * (subject.window_s // POLL_S - 1)
    least += size * has_hpas * (subject.window_s // HPA_SYNC_S - 1)
    return [
        Figure("Memory", cost.memory_mib, "MiB", idle.memory_mib, most=130 * scale),
        Figure("CPU, of one core", cost.cpu_percent, "%", idle.cpu_percent, most=10 * scale),
        Figure("API writes in 30 s", cost.writes, floor=idle.writes, most=0),
        Figure("Redis connections", cost.connections, floor=1, most=10),
        Figure(f"Redis commands in {subject.window_s} s", cost.commands, least=least),
        Figure("ScaledObjects at work", working, least=size),
        Figure("Pods", pods, least=size * _PODS_EACH, most=size * _PODS_EACH),
        *(_latencies(*reads) if reads else ()),
    ]


async def _populate(stage: Stage, names: list[str]) -> None:
    async with wired(stage) as wire:
        await ScaledObjects(stage, wire).create(names, _PODS_EACH)


def _working(stage: Stage) -> int:
    has_hpas = stage.subject.group == "keda.sh"
    return stage.ready("ScaledObject", "Active", *["HPAActive"] * has_hpas)


async def _read_in_turn(stage: Stage, names: list[str]) -> tuple[list[float], list[float]]:
    """Each ScaledObject is asked once, so no answer can be one that was just given."""
    metrics, bare = [], []
    order = random.Random(1).sample(names, min(_READS, len(names)))
    deadline = time.monotonic() + _LONGEST_READING_S
    async with wired(stage) as wire:
        for name in order:
            selector = f"labelSelector=scaledobject.keda.sh/name={name}"
            bare.append(await wire.get(f"{stage.collection('Deployment')}/{name}/scale"))
            metrics.append(await wire.get(f"{API}/namespaces/work/s0-redis-{name}?{selector}"))
            if time.monotonic() > deadline:
                break
    return metrics, bare


def _latencies(metrics: list[float], bare: list[float]) -> list[Figure]:
    def ms(times: list[float], percentile: int) -> float:
        return 1000 * statistics.quantiles(times, n=100, method="inclusive")[percentile - 1]

    return [
        Figure("Metrics API, p99", ms(metrics, 99), "ms", ms(bare, 99), most=3, relative=True),
        Figure("… median", ms(metrics, 50), "ms", ms(bare, 50), relative=True),
    ]
