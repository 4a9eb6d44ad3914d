"""An explanation from what the cluster stores alone, for when no operator answers."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.ref import ref_of
from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.scaledobject.names import CHECK_FAILED
from jobtide.api.scaledobject.parse import check_pause, parse_scaled_object
from jobtide.api.status import stated
from jobtide.controller.explanation import Finding, StoredStatus, caveats, stored_status
from jobtide.manifests.fields import Checker
from jobtide.manifests.problems import SpecError
from jobtide.manifests.values import Manifest
from jobtide.scaledobject.explanation.diagnosis import diagnosed
from jobtide.scaledobject.explanation.facts import from_spec
from jobtide.scaledobject.explanation.model import Explanation, Hpa
from jobtide.scaledobject.planner.snapshot import Pod

_NOT_SPARED = Finding(
    "NotSpared",
    "pods are labelled busy, and KEDA may remove them all the same",
    "Let jobtide serve this ScaledObject.",
)


class _Health(msgspec.Struct, rename="camel"):
    number_of_failures: int = 0


class _Status(StoredStatus):
    replicas: int | None = None
    busy: int | None = None
    hpa_name: str = ""
    health: dict[str, _Health] = msgspec.field(default_factory=dict)


class Found(msgspec.Struct, frozen=True, kw_only=True):
    """What was read of the target. None is unknown."""

    replicas: int | None = None
    ready_pods: int | None = None
    pods: Sequence[Pod] | None = None
    """Only those that are labelled busy or draining need be among them."""
    hpa: Hpa | None = None


def explain(manifest: Manifest, found: Found, now: float) -> Explanation:
    metadata, status = manifest["metadata"], stored_status(manifest, _Status)
    conditions = stated(manifest.get("status") or {})
    scaled_object: ScaledObject | None = None
    try:
        scaled_object = parse_scaled_object(manifest)
    except SpecError as error:
        # KEDA may well run what jobtide cannot.
        conditions.setdefault("Ready", ("False", CHECK_FAILED, str(error)))
    pause = check_pause(metadata.get("annotations") or {}, Checker())
    failures = (health.number_of_failures for health in status.health.values())
    item = from_spec(
        ref_of(manifest), metadata.get("generation", 1), scaled_object, pause, failures, "status"
    )
    pods = sorted(found.pods or (), key=lambda pod: pod.name)
    oldest = now - (item.busy_timeout_seconds or now)
    overdue = [p.name for p in pods if p.labelled_busy and (p.marks.busy_since or now) < oldest]
    busy = [pod.name for pod in pods if pod.labelled_busy and pod.name not in overdue]
    named_hpa = Hpa(name=status.hpa_name) if status.hpa_name and not pause.whole else None
    external = scaled_object.external if scaled_object else ()
    item = replace(
        item,
        backlog=status.backlog,
        replicas=status.replicas if found.replicas is None else found.replicas,
        # Only the status counts the pods that a trigger names.
        busy=status.busy if found.pods is None else max(len(busy), status.busy or 0),
        triggers=tuple(status.trigger(each.spec) for each in external),
        hpa=found.hpa or named_hpa,
        ready_pods=found.ready_pods,
        busy_pods=tuple(busy),
        overdue_pods=tuple(overdue),
        draining_pods=tuple(pod.name for pod in pods if pod.marks.draining),
    )
    further = list(caveats(manifest, conditions, status))
    if busy and any(each.reason == "ServedByKeda" for each in further):
        further.append(_NOT_SPARED)
    item = diagnosed(item, conditions, further)
    return item if conditions else replace(item, state="Unknown", why=further[0].message)
