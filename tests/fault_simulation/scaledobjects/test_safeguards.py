"""The simulation can fail: take away one safeguard, and it finds the broken promise."""

import pytest
from msgspec.structs import replace

from jobtide.controller import reconciler
from jobtide.operator.scaled_objects import ScaledObjectFeed
from jobtide.scaledobject.kube import objects, sweeper, target
from jobtide.scaledobject.planner import busy, drain, goal, memory, plan, step
from tests.fault_simulation.safeguards import check_fails_without
from tests.fault_simulation.scaledobjects.scenario import play

_PLAIN = {
    "group": "jobtide.sh",
    "kind": "Deployment",
    "habit": "protocol",
    "cpu": False,
    "operators": "one",
}
_DURING = ["push_during_scale_in", "fault_during_scale_in"]


async def as_cached(followed, seen):
    return seen


def floor_with(change):
    return lambda held, workload: busy.floor_of(*change(held, workload))


def each_pod(**fields):
    return lambda held, workload: (
        replace(held, protected=tuple(replace(pod, **fields) for pod in held.protected)),
        workload,
    )


def no_rollout(held, workload):
    return held, replace(workload, rolling_out=False)


def with_no_maximum(scaled_object, *args, **keywords):
    return goal.from_demand(replace(scaled_object, max_replicas=100), *args, **keywords)


def unsteered(scaled_object, aim, floor, hpa_bounds=plan._hpa_bounds):
    return hpa_bounds(scaled_object, aim, 0)


def all_marks(pods, *args):
    return drain.marks_for([replace(pod, marks_hold=pod.marks.draining) for pod in pods], *args)


SAFEGUARDS = {
    "the count stays at or above the busy pods": (
        (plan, "floor_of", lambda *_: (0, None)),
        {"only": ["push"], "tells": "waiting"},
        "busy pod",
    ),
    "pods about to go cost the least": (
        (objects, "DRAINING_COST", "0"),
        {"only": _DURING},
        "busy pod",
    ),
    "costs have time to reach the ReplicaSet": (
        (step, "SETTLE_S", 0),
        {"only": _DURING},
        "busy pod",
    ),
    "the pods are listed afresh before a scale-in": (
        (target.Followed, "confirm", as_cached),
        {"only": ["silence_watch", "lag_watch", *_DURING], "habit": "careless"},
        "busy pod",
    ),
    "holders are read afresh before a scale-in": (
        (step, "_reads_owed", lambda *_: ()),
        {"only": ["slow_queue", *_DURING], "habit": "named", "signals": False},
        "busy pod",
    ),
    "a scale-in waits while a busy pod is unready": (
        (plan, "floor_of", floor_with(each_pod(stage=busy.Stage.READY))),
        {"only": ["fail_probe"]},
        "busy pod",
    ),
    "a scale-in waits for a rollout": (
        (plan, "floor_of", floor_with(no_rollout)),
        {"only": ["roll_out"]},
        "busy pod",
    ),
    "a StatefulSet keeps its highest busy pod": (
        (plan, "floor_of", floor_with(each_pod(ordinal=None))),
        {"only": ["push"], "kind": "StatefulSet"},
        "busy pod",
    ),
    "a scale-in that got no answer may still be stored": (
        (memory.Memory, "may_be_lowered", lambda known, until: known),
        {"only": ["break_writes", "fault_during_scale_in"]},
        "busy pod",
    ),
    "an HPA's minimum follows the busy pods": (
        (plan, "_hpa_bounds", unsteered),
        {"only": ["push"], "group": "keda.sh", "tells": "waiting"},
        "busy pod",
    ),
    "under an HPA, busy pods cost the most": (
        (objects, "BUSY_COST", "0"),
        {"only": ["push"], "group": "keda.sh"},
        "busy pod",
    ),
    "the maximum bounds the count": (
        (plan, "from_demand", with_no_maximum),
        {"only": ["push"]},
        "bounds",
    ),
    "an edit calls off the pass that is under way": (
        (reconciler.Reconciler, "_call_off", lambda self: self._alarm.ring()),
        {"only": ["slow_queue", "pause", "edit", "fault_during_scale_in"], "kind": "StatefulSet"},
        "bounds",
    ),
    "stray marks are swept": (
        (sweeper.Sweeper, "sweep", lambda *_: None),
        {"only": ["push"]},
        "calm: marks are left",
    ),
    "the finalizer is released": (
        (ScaledObjectFeed, "release", lambda *_: None),
        {"only": ["make_again"]},
        "calm: the finalizer stayed",
    ),
    "marks that are right are not written again": (
        (step, "marks_for", all_marks),
        {"only": ["push"]},
        "calm: writes go on",
    ),
}


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_the_simulation_fails_without(safeguard, monkeypatch):
    removal, setting, breach = SAFEGUARDS[safeguard]
    check_fails_without(removal, lambda seed: play(seed, **_PLAIN | setting), breach, monkeypatch)
