"""An explanation from a ScaledJob's status and its Jobs alone, for when no operator answers."""

from __future__ import annotations

from collections.abc import Sequence

from jobtide.api.ref import ref_of
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.api.status import Condition, stated
from jobtide.controller.explanation import ABSENT, StoredStatus, caveats, stored_status
from jobtide.manifests.problems import SpecError
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.capacity_status import capacity_condition
from jobtide.scaledjob.explanation.diagnosis import blockers, remarks, verdict
from jobtide.scaledjob.explanation.facts import pool_of, revisions_of, settings_of
from jobtide.scaledjob.explanation.model import Explanation
from jobtide.scaledjob.planner.capacity import waiting_for_capacity
from jobtide.scaledjob.planner.decision import Slots
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.slots import count_slots
from jobtide.scaledjob.planner.stuck import oldest_unstarted, stuck_reason
from jobtide.scaledjob.status import INACTIVE


class _Status(StoredStatus):
    starting: int | None = None
    running: int = 0
    terminating: int = 0


def explain(manifest: Manifest, jobs: Sequence[Job] | None) -> Explanation:
    """`jobs` is None if they could not be listed."""
    ref, generation = ref_of(manifest), manifest["metadata"].get("generation", 1)
    conditions = stated(manifest.get("status") or {})
    status = stored_status(manifest, _Status)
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
        _review_capacity(conditions, jobs)
    elif status.starting is not None:
        slots = Slots(status.starting, status.running, status.terminating)
    stuck = [(job.name, cause) for job in jobs or () if (cause := stuck_reason(job))]
    found = blockers(ref, conditions, stuck)
    doubts = list(caveats(manifest, conditions, status))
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
        why=why if conditions or found else doubts[0].message,
        backlog=status.backlog,
        slots=slots,
        pool=pool_of(scaled_job),
        max_replica_count=scaled_job.scaling.max_replicas if scaled_job else None,
        generation=generation,
        triggers=tuple(map(status.trigger, specs)),
        revisions=revisions_of(scaled_job, jobs or (), conditions),
        window=conditions.get("Active", ABSENT)[2].partition(f"{INACTIVE}; ")[2],
        findings=(*found, *remarks(ref, conditions), *doubts),
    )


def _review_capacity(conditions: dict[str, Condition], jobs: Sequence[Job]) -> None:
    """Only the operator knows of pools and quotas, so its word stands unless the Jobs refute it."""
    kind = "WaitingForCapacity"
    if kind not in conditions:
        if found := capacity_condition(waiting_for_capacity([j for j in jobs if j.holds_slot])):
            conditions[kind] = found
    elif conditions[kind][1] != "Pool" and not oldest_unstarted(jobs):
        del conditions[kind]
