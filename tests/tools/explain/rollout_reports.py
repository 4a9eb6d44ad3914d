"""Reports of canary rollouts and of waits for capacity."""

from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.scaledjob.planner.capacity import Wait
from jobtide.scaledjob.planner.decision import Canary, Creates, Limit
from tests.support.manifests import scaled_job
from tests.tools.explain.reports import NOW, job, listed, report

CANARIED = {"rollout": {"strategy": "canary"}, "metadata": {"generation": 2}}
NEW, PROVEN = parse_scaled_job(scaled_job(**CANARIED)).revision, "0123456789abcdef"
CRASHED = {"job": "work-0", "why": "container worker ended with exit code 1"}
NO_NODE = Wait("Node", "0/1 nodes are available", NOW - 60)
POOL_FULL = Limit("PoolFull", "more Jobs are wanted than JobPool gpus has slots for")
NO_POOL = Limit("PoolUnavailable", "there is no JobPool gpus")


def canary_report(backlog=3, *, spec=None, decided=None, old_jobs=0, **canary):
    """Returns the manifest too. A canary that is `running` is among the Jobs."""
    manifest = scaled_job(**CANARIED | (spec or {}))
    found = Canary(**{"phase": "Proving", "revision": NEW, "proven": PROVEN} | canary)
    jobs = [job(f"old-{n}", revision=PROVEN, generation=1) for n in range(old_jobs)]
    if found.running:
        phase = "Pending" if decided and "waiting" in decided else "Running"
        jobs.append(job(found.running, revision=NEW, generation=2, phase=phase))
    decided = {"canary": found, "create": Creates()} | (decided or {})
    return manifest, report(listed(backlog), manifest=manifest, jobs=jobs, decided=decided)


def failed_canary_report(**options):
    return canary_report(phase="Failed", failures=3, **CRASHED, **options)
