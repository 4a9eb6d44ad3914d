"""What is simulated: a manifest's ScaledJob, with workers and a load that suit it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.manifests.files import Document
from jobtide.manifests.problems import InputError
from jobtide.tools.simulate.cluster import pod_counts
from jobtide.tools.simulate.queue import Gauge
from jobtide.tools.simulate.simulation import Workers

_MOST_PODS = 1000
_HIGHEST_DEFAULT_RATE = 0.5
# A full ScaledJob makes every strategy look alike.
_DEFAULT_LOAD = 0.4


class Scenario(msgspec.Struct, frozen=True):
    scaled_job: ScaledJob
    """With one trigger, which `gauge` stands for."""
    gauge: Gauge
    workers: Workers
    arrivals: Sequence[float]
    seed: int = 0

    @property
    def expected_wait_s(self) -> float:
        """A poll, the count's lag, two start-ups, and the work that a Job is meant to do first."""
        workers = self.workers
        parallelism, completions = pod_counts(self.scaled_job)
        start_s = workers.pending_s[1] + workers.boot_s[1]
        if workers.loops:
            turns = math.ceil(self.gauge.target / workers.batch / parallelism)
        else:
            turns = math.ceil((completions or 1) / parallelism)
        noticed_s = self.scaled_job.scaling.polling_interval_s + self.gauge.lag_s
        return noticed_s + 2 * start_s + 1 + (turns - 1) * (start_s + workers.work_s[1] + 1)


def choose(documents: Iterable[Document], name: str, file: str) -> Document:
    """The ScaledJob of that name, or the only one. Raises InputError."""
    found = [document for document in documents if document.kind == "ScaledJob"]
    if not found:
        raise InputError(f"{file}: holds no ScaledJob")
    chosen = [d for d in found if name in ("", d.name, f"{d.namespace}/{d.name}")]
    if len(chosen) != 1:
        names = ", ".join("/".join(filter(None, (d.namespace, d.name))) for d in found)
        raise InputError(f"{file}: choose one ScaledJob with --name: {names}")
    return chosen[0]


def load(document: Document, trigger: str, *, poll_s: int | None, maximum: int | None) -> ScaledJob:
    """Keeps the first trigger of that name or type. Raises SpecError and InputError."""
    scaled_job = parse_scaled_job(document.manifest)
    found = [spec for spec in scaled_job.triggers if trigger in ("", spec.label, spec.type)]
    if not found:
        labels = ", ".join(spec.label for spec in scaled_job.triggers)
        raise InputError(f"--trigger: there is no {trigger}; use one of {labels}")
    scaling = replace(
        scaled_job.scaling,
        polling_interval_s=poll_s or scaled_job.scaling.polling_interval_s,
        max_replicas=maximum or scaled_job.scaling.max_replicas,
    )
    return replace(scaled_job, scaling=scaling, triggers=(found[0],))


def default_workers(
    workers: Workers, scaled_job: ScaledJob, gauge: Gauge, *, batch: int | None, keeps: bool | None
) -> Workers:
    """Unless told otherwise, workers that do what the manifest expects. Raises InputError."""
    parallelism, completions = pod_counts(scaled_job)
    pods = completions or parallelism
    if pods > _MOST_PODS:
        raise InputError(f"a Job of {pods:,} pods is above the limit of {_MOST_PODS:,}")
    return replace(
        workers,
        batch=batch or (1 if workers.loops else math.ceil(gauge.target / pods)),
        keeps=gauge.evidence not in ("length", "tracked") if keeps is None else keeps,
        blocks=scaled_job.scaling.min_replicas > 0,
    )


def default_rate(scaled_job: ScaledJob, workers: Workers, duration_s: float) -> float:
    """Messages a second that leave room below the maximum, and give at least one."""
    slot_s = workers.pending_s[1] + workers.boot_s[1] + workers.work_s[1] + 1
    rate = min(_DEFAULT_LOAD * scaled_job.scaling.max_replicas / slot_s, _HIGHEST_DEFAULT_RATE)
    return max(rate, 1 / max(duration_s, 1))
