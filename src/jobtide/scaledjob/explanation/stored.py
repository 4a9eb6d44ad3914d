"""An explanation from a ScaledJob's status and its Jobs alone, for when no operator answers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from jobtide.api.ref import ref_of
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.api.status import Condition, stated
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.problems import SpecError
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.explanation.diagnosis import blockers, verdict
from jobtide.scaledjob.explanation.facts import revisions_of, settings_of
from jobtide.scaledjob.explanation.model import Explanation, Finding, Trigger
from jobtide.scaledjob.planner.decision import Slots
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.slots import count_slots
from jobtide.scaledjob.planner.stuck import stuck_reason


class _Activity(msgspec.Struct, rename="camel"):
    is_active: bool = False


class _Status(msgspec.Struct, rename="camel"):
    """KEDA's CRD prunes all of these but the last."""

    observed_generation: int | None = None
    backlog: float | None = None
    starting: int | None = None
    running: int = 0
    terminating: int = 0
    triggers_activity: dict[str, _Activity] = {}


def explain(manifest: Manifest, jobs: Sequence[Job] | None) -> Explanation:
    """`jobs` is None if they could not be listed."""
    ref, generation = ref_of(manifest), manifest["metadata"].get("generation", 1)
    conditions = stated(manifest.get("status") or {})
    try:
        status = msgspec.convert(manifest.get("status") or {}, _Status)
    except msgspec.ValidationError:
        status = _Status()
    scaled_job: ScaledJob | None = None
    try:
        # Any value would do: it only shows whether the operator's flag has a say.
        scaled_job = parse_scaled_job(manifest, default_rollout="gradual")
    except SpecError as error:
        # KEDA may well run what jobtide cannot.
        if "Ready" not in conditions:
            conditions["Ready"] = ("False", "ScaledJobCheckFailed", str(error))

    slots = None
    if jobs is not None:
        slots = count_slots([job for job in jobs if job.holds_slot])
        # Only the operator knows of silence and of events, so its word stands while the Jobs wait.
        waiting = any(job.unfinished and (job.silent or not job.started) for job in jobs)
        if not waiting and conditions.get("Stuck", ("",))[0] == "True":
            conditions.pop("Stuck", None)
    elif status.starting is not None:
        slots = Slots(status.starting, status.running, status.terminating)
    stuck = [(job.name, cause) for job in jobs or () if (cause := stuck_reason(job))]
    found = blockers(ref, conditions, stuck)
    caveats = list(_caveats(manifest, conditions, status))
    state, why = verdict(found, conditions, slots)
    specs = scaled_job.triggers if scaled_job else ()
    settings = settings_of(scaled_job)
    if scaled_job and scaled_job.rollout_source == "flag":
        settings["rollout"] = None
    return Explanation(
        group=ref.group,
        namespace=ref.namespace,
        name=ref.name,
        **settings,
        source="status",
        state=state,
        why=why if conditions or found else caveats[0].message,
        backlog=status.backlog,
        slots=slots,
        max_replica_count=scaled_job.scaling.max_replicas if scaled_job else None,
        generation=generation,
        triggers=tuple(_trigger(spec, status) for spec in specs),
        revisions=revisions_of(scaled_job, jobs or ()),
        findings=(*found, *caveats),
    )


def _trigger(spec: TriggerSpec, status: _Status) -> Trigger:
    activity = status.triggers_activity.items()
    active = (a.is_active for metric, a in activity if metric.startswith(f"s{spec.index}-"))
    return Trigger(name=spec.label, type=spec.type, active=next(active, None))


def _caveats(
    manifest: Manifest, conditions: Mapping[str, Condition], status: _Status
) -> Iterator[Finding]:
    metadata, group = manifest["metadata"], ref_of(manifest).group
    check = f"Check that the operator runs, watches this namespace and serves {group}."
    if not stated(manifest.get("status") or {}):
        yield Finding("NoStatus", "no operator has written this ScaledJob's status", check)
    elif "Limited" not in conditions:
        yield Finding("ServedByKeda", "KEDA, not jobtide, last wrote this ScaledJob's status")
    elif status.observed_generation not in (None, metadata.get("generation", 1)):
        yield Finding("StaleStatus", "the status is from before the last edit", check)
    value, reason, message = conditions.get("Warning", ("", "", ""))
    if value == "True":
        yield Finding(reason, message)
