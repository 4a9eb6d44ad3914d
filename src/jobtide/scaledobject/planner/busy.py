"""Which pods hold work, since when, and how low that lets the count go."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from jobtide.api.scaledobject.model import ScaledObject
from jobtide.scaledobject.planner.limit import Limit
from jobtide.scaledobject.planner.snapshot import Pod, Snapshot, Stage, Workload
from jobtide.triggers.holders import pods_of_holders


class Busy(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    since: Mapping[str, float] = {}
    """By uid, for every pod that holds work."""
    named: frozenset[str] = frozenset()
    """Those of them that a trigger named."""
    protected: tuple[Pod, ...] = ()
    overdue: tuple[Pod, ...] = ()
    took_work: bool = False
    """A pod has turned busy since the last pass."""
    expires_at: float | None = None


NONE_BUSY = Busy()


def busy_pods(
    scaled_object: ScaledObject, snapshot: Snapshot, before: Busy | None, now: float
) -> Busy:
    """`before` is None at the first pass, when the pods' marks stand in for it."""
    if not (pods := snapshot.workload.pods):
        return NONE_BUSY
    observations, timeout_s = snapshot.observations, scaled_object.busy_timeout_s
    named = set(pods_of_holders(filter(None, observations), pods).values())
    if sum(map(bool, observations)) < len(scaled_object.external):
        # A trigger that cannot be read has not said that they are done.
        marked = (p.uid for p in pods if p.marks.busy_since is not None and not p.labelled_busy)
        named.update(before.named if before else marked)
    if not (holding := [pod for pod in pods if pod.labelled_busy or pod.uid in named]):
        return NONE_BUSY
    took_work = False
    if before:
        breaks = {pod.uid: pod.breaks for pod in (*before.protected, *before.overdue)}
        going_on = {p.uid: before.since[p.uid] for p in holding if breaks.get(p.uid) == p.breaks}
        since = {pod.uid: going_on.get(pod.uid, now) for pod in holding}
        took_work = len(going_on) < len(since)
    else:
        since = {pod.uid: min(pod.marks.busy_since or now, now) for pod in holding}
    protected = tuple([pod for pod in holding if now < since[pod.uid] + timeout_s])
    return Busy(
        since=since,
        named=frozenset(named & since.keys()),
        protected=protected,
        overdue=tuple([pod for pod in holding if now >= since[pod.uid] + timeout_s]),
        took_work=took_work,
        expires_at=min((since[pod.uid] + timeout_s for pod in protected), default=None),
    )


def floor_of(busy: Busy, workload: Workload) -> tuple[int, Limit | None]:
    """The lowest count that is sure to spare the busy pods, and why."""
    if not (pods := busy.protected):
        return 0, None
    if ordinals := [pod.ordinal for pod in pods if pod.ordinal is not None]:
        why = "a StatefulSet removes its highest pods first, and the next to go is busy"
        return max(ordinals) + 1 - workload.first_ordinal, Limit("BusyPods", why)
    if workload.rolling_out:
        why = "pods are busy, and a scale-in during a rollout could remove any of them"
        return workload.replicas, Limit("RolloutUnderWay", why)
    if unready := [pod.name for pod in pods if pod.stage is not Stage.READY]:
        why = f"pod {min(unready)} is busy and not ready, so a scale-in would remove it first"
        return max(workload.replicas, len(pods)), Limit("BusyPodNotReady", why)
    return len(pods), Limit("BusyPods", "the pods that are left are busy")


def marks_differ(busy: Busy, snapshot: Snapshot) -> bool:
    """Whether the marks tell of other holders than `busy`, as after another operator's reading."""
    return any(seen and seen.holders is not None for seen in snapshot.observations) and any(
        (pod.marks.busy_since is not None) != (pod.uid in busy.since)
        for pod in snapshot.workload.pods
    )


def costliest(busy: Busy, workload: Workload) -> int:
    """The protected pods, and those that cost as much until their marks are changed."""
    if not (protected := {pod.uid for pod in busy.protected}):
        return 0
    marked = (p for p in workload.pods if p.marks.busy_since is not None and not p.marks.overdue)
    return len(protected.union(pod.uid for pod in marked if pod.ordinal is None))
