"""What a large, steady fleet of ScaledJobs costs."""

import asyncio
import contextlib
import random
import time

from bench.cost import IDLE_S, settle, watch
from bench.figures import Figure
from bench.kinds import ScaledJobs, names_of, push
from bench.stage import POLL_S, Stage, Subject, staged
from bench.wire import wired
from tests.support.control_plane import CONTROLLERS
from tests.support.operator import Operator
from tests.support.waiting import eventually

_JOBS_EACH = 5
_SAMPLED = 20


def fleet(subject: Subject) -> list[Figure]:
    """ScaledJobs that poll one Redis every 5 s, each with 5 pending Jobs."""
    size = subject.fleet_size
    jobs, scale = size * _JOBS_EACH, max(size / 1000, 1)
    controllers = () if subject.bare_pods else CONTROLLERS
    with staged(subject, audited=True, controllers=controllers) as stage:
        operator = stage.start_operator()
        time.sleep(2)
        idle = watch(stage, operator, IDLE_S)
        began = time.monotonic()
        asyncio.run(_populate(stage, size))
        # An operator that falls short is still measured, and its count of Jobs tells.
        with contextlib.suppress(AssertionError):
            eventually(lambda: stage.count("Job") >= jobs, timeout=900 * scale, interval=scale)
        filled_s, filled = time.monotonic() - began, stage.count("Job")
        if subject.bare_pods:
            asyncio.run(_write_pods(stage))
        eventually(lambda: stage.count("Pod") >= filled, timeout=900 * scale, interval=scale)
        settle(stage, operator, longest_s=60 * scale)
        cost = watch(stage, operator, subject.window_s)
        stored = stage.count("Job")
        ready = stage.ready("ScaledJob")
        restart_s = _restart(stage, operator, longest_s=120 * scale)
        time.sleep(2 * POLL_S)
        more, sampled = stage.count("Job") - stored, min(_SAMPLED, size)
    # An operator that skips polls would look cheap. One may fall outside the window.
    polls = size * (subject.window_s // POLL_S - 1)
    busy_s = cost.cpu_percent / 100 * subject.window_s
    return [
        Figure("Memory", cost.memory_mib, "MiB", idle.memory_mib, most=120 * scale),
        Figure("CPU, of one core", cost.cpu_percent, "%", idle.cpu_percent, most=10 * scale),
        Figure("API writes in 30 s", cost.writes, floor=idle.writes, most=100 * scale),
        Figure("Redis connections", cost.connections, floor=1, most=10),
        Figure(f"Redis commands in {subject.window_s} s", cost.commands, least=polls),
        Figure("CPU for each command", busy_s * 1e6 / max(cost.commands, 1), "µs"),
        Figure(f"Jobs of {size:,} ScaledJobs", stored, least=jobs, most=jobs),
        Figure("Time to store them", filled_s, "s"),
        Figure("ScaledJobs that are Ready", ready, least=size),
        Figure(f"A restart, until {sampled} with a new message have a Job", restart_s, "s"),
        Figure("Jobs stored since the restart", more, least=sampled, most=sampled),
    ]


async def _populate(stage: Stage, size: int) -> None:
    async with wired(stage) as wire:
        await ScaledJobs(stage, wire).create(names_of(size), _JOBS_EACH)


async def _write_pods(stage: Stage) -> None:
    async with wired(stage) as wire:
        await ScaledJobs(stage, wire).write_pods()


def _restart(stage: Stage, operator: Operator, longest_s: float) -> float:
    """The old operator holds no Lease, so the new one has none to wait for."""
    operator.kill()
    size, jobs = stage.subject.fleet_size, stage.count("Job")
    sample = random.Random(1).sample(names_of(size), min(_SAMPLED, size))
    push(stage, sample)
    began = time.monotonic()
    stage.start_operator("--leader-elect")
    with contextlib.suppress(AssertionError):
        eventually(lambda: stage.count("Job") >= jobs + len(sample), timeout=longest_s, interval=1)
    return time.monotonic() - began
