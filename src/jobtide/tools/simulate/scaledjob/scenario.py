"""What is simulated: a manifest's ScaledJob, with workers and a load that suit it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.manifests.problems import InputError
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.usage import spec_under
from jobtide.tools.simulate.choices import Choices
from jobtide.tools.simulate.gauges import gauge_of
from jobtide.tools.simulate.queue import Evidence, Gauge
from jobtide.tools.simulate.scaledjob.cluster import pod_counts
from jobtide.tools.simulate.traffic import Workers

_MOST_PODS = 1000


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


def scenario_of(manifest: Manifest, choices: Choices) -> Scenario:
    """By default, workers do what the manifest expects. Raises SpecError and InputError."""
    scaled_job = parse_scaled_job(manifest)
    scaling = replace(
        scaled_job.scaling,
        polling_interval_s=choices.poll_s or scaled_job.scaling.polling_interval_s,
        max_replicas=choices.maximum or scaled_job.scaling.max_replicas,
    )
    spec = choices.trigger_among(scaled_job.triggers)
    scaled_job = replace(scaled_job, scaling=scaling, triggers=(spec,))
    gauge = choices.gauge_from(gauge_for(scaled_job, choices.evidence))
    parallelism, completions = pod_counts(scaled_job)
    if (pods := completions or parallelism) > _MOST_PODS:
        raise InputError(f"a Job of {pods:,} pods is above the limit of {_MOST_PODS:,}")
    batch = 1 if choices.workers.loops else math.ceil(gauge.target / pods)
    workers = replace(choices.workers_for(gauge, batch), blocks=scaling.min_replicas > 0)
    arrivals = choices.arrivals(scaling.max_replicas)
    return Scenario(scaled_job, gauge, workers, arrivals, choices.seed)


def gauge_for(scaled_job: ScaledJob, evidence: Evidence | None) -> Gauge:
    """What the first trigger reports, which may depend on the strategy. Raises SpecError."""
    return gauge_of(spec_under(scaled_job.triggers[0], scaled_job.scaling), evidence)
