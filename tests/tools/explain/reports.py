"""Reports as a loop makes them, from the real planner."""

from types import SimpleNamespace

from msgspec.structs import replace

from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.scaledjob.planner.jobs import Job, Pod
from jobtide.scaledjob.planner.memory import Memory
from jobtide.scaledjob.planner.plan import plan
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.report import Report, Totals
from jobtide.triggers.observation import observe
from jobtide.triggers.reader import TriggerStatus
from jobtide.triggers.reading import Reading
from tests.support.manifests import scaled_job

NOW = 1_000_000.0


def listed(count, **fields):
    """A reading of a list, which loses an item when it is taken."""
    defaults = {"target": 1, "active": count > 0, "includes_held": False, "waiting": count}
    return Reading(count=count, **defaults | fields)


def job(name="work-1", *, phase="Running", stuck=None, **fields):
    since = NOW - 600 if phase == "Running" else None
    pod = Pod(
        uid=name, name=name, phase=phase, started=bool(since), running_since=since, stuck=stuck
    )
    return Job(name=name, uid=name, created_at=NOW - 600, pods=(pod,), **fields)


def statuses(specs, readings, wakeup="client tracking"):
    return tuple(
        TriggerStatus(
            name=spec.label,
            type=spec.type,
            index=spec.index,
            endpoint="redis:6379",
            metric=f"s{spec.index}-redis-work",
            scaler=spec.name or "redisScaler",
            wakeup=wakeup,
            read_at=NOW - 2,
            latency_s=0.25,
            observation=None if isinstance(read, str) else observe(spec, read, NOW - 2),
            error=read if isinstance(read, str) else "",
            setup_failed=False,
            errors=isinstance(read, str),
        )
        for spec, read in zip(specs, readings, strict=False)
    )


def report(*readings, manifest=None, jobs=(), wakeup="client tracking", decided=None, **fields):
    """Each reading is a Reading, or the text of an error. With none, no trigger is open."""
    parsed = parse_scaled_job(manifest or scaled_job())
    triggers = statuses(parsed.triggers, readings, wakeup)
    seen = [trigger.observation for trigger in triggers]
    snapshot = Snapshot(jobs=tuple(jobs), jobs_at=NOW - 2, observations=tuple(filter(None, seen)))
    defaults = {
        "ref": parsed.ref,
        "generation": parsed.generation,
        "at": NOW - 1,
        "scaled_job": parsed,
        "paused": parsed.paused,
        "not_ready": None,
        "warnings": (),
        "triggers": triggers,
        "plan": replace(plan(parsed, snapshot, Memory(), NOW - 1)[0], **decided or {}),
        "jobs": snapshot.jobs,
        "totals": Totals(),
    }
    return Report(**defaults | fields)


def operator_with(*reports, pools=()):
    """Its `held` list can be changed."""
    held = list(reports)
    return SimpleNamespace(
        leading=True,
        ready=True,
        held=held,
        reports=lambda: [each for each in held if each.ref.kind == "ScaledJob"],
        scaled_object_reports=lambda: [each for each in held if each.ref.kind == "ScaledObject"],
        event_source_reports=lambda: [each for each in held if each.ref.kind.endswith("Source")],
        pool_reports=lambda: list(pools),
        authentications=list,
    )
