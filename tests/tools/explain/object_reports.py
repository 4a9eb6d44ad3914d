"""A ScaledObject's reports as its loop makes them, from the real planner."""

from jobtide.api.scaledobject.parse import parse_scaled_object
from jobtide.scaledobject.planner.activity import Activity
from jobtide.scaledobject.planner.memory import Memory
from jobtide.scaledobject.planner.plan import plan
from jobtide.scaledobject.planner.snapshot import Marks, Pod, Snapshot, Workload
from jobtide.scaledobject.planner.writers import Writes
from jobtide.scaledobject.report import HpaReport, Report, Totals
from tests.support import workloads
from tests.support.manifests import redis_trigger
from tests.tools.explain.reports import NOW, statuses

DAY_S = 24 * 3600
SCALING = HpaReport("keda-hpa-work", ("True", "ValidMetricFound", ""))
BLIND = HpaReport("keda-hpa-work", ("False", "FailedGetExternalMetric", "no metrics API"))
CPU = {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}}
FALLBACK = {"failureThreshold": 3, "replicas": 4}
FIGHTING = Writes(replicas=0, overwrites=3, overwritten_at=NOW - 5, writer="argocd")


def scaled_object(*triggers, **fields):
    return workloads.scaled_object(*triggers or [redis_trigger()], **fields)


def paused(**annotations):
    keys = {f"autoscaling.keda.sh/{k.replace('_', '-')}": v for k, v in annotations.items()}
    return scaled_object(metadata={"annotations": keys})


def with_formula(formula="a + b", **fields):
    triggers = [redis_trigger() | {"name": name} for name in "ab"]
    modifiers = {"formula": formula, "target": "2", "activationTarget": "1"}
    return scaled_object(*triggers, advanced={"scalingModifiers": modifiers}, **fields)


def pod(name, *, busy_for_s=None, **fields):
    if busy_for_s is not None:
        fields |= {"labelled_busy": True, "marks": Marks(busy_since=int(NOW - busy_for_s))}
    return Pod(name=name, uid=name, **fields)


def object_report(
    *readings,
    manifest=None,
    replicas=None,
    pods=(),
    quiet_s=DAY_S,
    failures=(),
    writes=None,
    **fields,
):
    """Each reading is a Reading, or the text of an error. It was last active `quiet_s` ago."""
    parsed = parse_scaled_object(manifest or scaled_object())
    triggers = statuses([each.spec for each in parsed.external], readings)
    count = len(pods) if replicas is None else replicas
    workload = Workload(uid="target", replicas=count, pods=tuple(pods))
    seen = [trigger.observation for trigger in triggers] or [None] * len(parsed.external)
    snapshot = Snapshot(workload=workload, observations=tuple(seen), failures=failures)
    activity = Activity(created_at=0, began_at=0, last_active_at=NOW - 1 - quiet_s)
    memory = Memory(activity=activity, target_uid=workload.uid, writes=writes)
    decided, _ = plan(parsed, snapshot, memory, NOW - 1)
    defaults = {
        "ref": parsed.ref,
        "generation": parsed.generation,
        "at": NOW - 1,
        "scaled_object": parsed,
        "pause": parsed.pause,
        "not_ready": None,
        "plan": decided,
        "workload": workload,
        "resource": "deployments",
        "triggers": triggers,
        "metric_names": tuple(trigger.metric for trigger in triggers),
        "failures": failures,
        "totals": Totals(),
    }
    return Report(**defaults | fields)
