"""Churn for a long time, and fail if the operator's memory, tasks or sockets grow."""

import argparse
import contextlib
import statistics
import sys
import time
from typing import NamedTuple

import psutil

from bench.churn import Churn
from bench.figures import Figure, show
from bench.stage import Stage, Subject, staged
from tests.support import aggregation
from tests.support.control_plane import CONTROLLERS, WORKLOAD_CONTROLLERS
from tests.support.kubelet import Kubelet
from tests.support.operator import Operator
from tests.support.process import free_port
from tests.support.proxy import FaultProxy
from tests.support.receiver import Receiver
from tests.support.waiting import eventually

_STEP_S = 0.19
_SAMPLE_S = 3


class Sample(NamedTuple):
    memory_mib: float
    tasks: float
    sockets: float


# What the last quarter's median may exceed the second's by. The first quarter is for warming up.
# One task or socket left behind by even the rarest change would be more than this.
_ALLOWED = Sample(memory_mib=2, tasks=8, sockets=8)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description=__doc__)
    parser.add_argument("--minutes", type=int, default=20, help="by default, 20")
    minutes = parser.parse_args().minutes
    if minutes < 4:
        parser.error("--minutes must be at least 4")
    with (
        staged(Subject(), controllers=(*CONTROLLERS, *WORKLOAD_CONTROLLERS)) as stage,
        FaultProxy(stage.control_plane) as proxy,
        Receiver() as sink,
    ):
        operator = _start_operator(stage, proxy)
        churn = Churn(stage, proxy, sink)
        with Kubelet(stage.control_plane.admin, worker=churn.work):
            samples = [s for minute in range(minutes) for s in _one_minute(minute, churn, operator)]
            # The verdict gives the number that is left.
            with contextlib.suppress(AssertionError):
                eventually(churn.waiting, 0, timeout=120)
        figures = [
            *_growth(samples),
            *_work_done(minutes, churn, operator, sink),
            Figure("Messages left when the churn has stopped", churn.waiting(), most=0),
            Figure("Tracebacks in the log", operator.log.count("Traceback"), most=0),
        ]
        if "Traceback" in operator.log:
            print(operator.log[operator.log.index("Traceback") :][:3000])
    steps = ", ".join(f"{name} {count:,}" for name, count in churn.steps.most_common())
    show(f"\nAfter {minutes} minutes: {steps}", figures, floor="Second quarter")
    passed = all(figure.met for figure in figures)
    print("PASS" if passed else "FAIL")
    return 0 if passed else 1


def _start_operator(stage: Stage, proxy: FaultProxy) -> Operator:
    port, admin = free_port(), stage.control_plane.admin.within("default")
    aggregation.register(admin, port)
    flag = f"--external-metrics-bind-address=127.0.0.1:{port}"
    operator = stage.start_operator(flag, kubeconfig=proxy.kubeconfig(stage.account))
    aggregation.wait_available(admin)
    return operator


def _one_minute(minute: int, churn: Churn, operator: Operator) -> list[Sample]:
    process, samples = psutil.Process(operator.process.pid), []
    began, steps = time.monotonic(), 0
    while (elapsed_s := time.monotonic() - began) < 60:
        churn.step()
        if elapsed_s >= len(samples) * _SAMPLE_S:
            tasks = operator.metric("jobtide_asyncio_tasks")
            sockets = len(process.net_connections("all"))
            samples.append(Sample(process.memory_info().rss / 2**20, tasks, sockets))
        steps += 1
        time.sleep(max(began + steps * _STEP_S - time.monotonic(), 0))
    memory_mib, tasks, sockets = _median(samples)
    print(f"minute {minute + 1}: {memory_mib:.1f} MiB, {tasks:.0f} tasks, {sockets:.0f} sockets")
    sys.stdout.flush()
    return samples


def _growth(samples: list[Sample]) -> list[Figure]:
    quarter = len(samples) // 4
    early, late = _median(samples[quarter : 2 * quarter]), _median(samples[-quarter:])
    names = ("Memory", "MiB"), ("asyncio tasks", ""), ("Sockets", "")
    return [
        Figure(f"{name}, last quarter", after, unit, before, most=before + allowed)
        for (name, unit), before, after, allowed in zip(names, early, late, _ALLOWED, strict=True)
    ]


def _work_done(minutes: int, churn: Churn, operator: Operator, sink: Receiver) -> list[Figure]:
    """A part that had stopped working would not grow either."""
    log = operator.log
    return [
        Figure("Messages taken by Jobs", len(churn.jobs.taken), least=minutes * 60),
        Figure("Messages taken by replicas", len(churn.objects.taken), least=minutes * 20),
        Figure("Busy pods that were marked", len(churn.objects.protected), least=minutes),
        Figure("HPAs that got a metric", churn.objects.answered, least=minutes // 4),
        Figure("Canaries proven", log.count("ScaledJobCanaryProven"), least=minutes // 4),
        Figure("Canaries given up", log.count("ScaledJobCanaryFailed"), least=minutes // 4),
        Figure("CloudEvents delivered", len(sink.taken), least=minutes * 60),
    ]


def _median(samples: list[Sample]) -> Sample:
    return Sample(*map(statistics.median, zip(*samples, strict=True)))


if __name__ == "__main__":
    sys.exit(main())
