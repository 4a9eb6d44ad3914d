"""KEDA's counts of objects and triggers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from jobtide.operator.series.family import JobReport, MetricFamily, ObjectReport, Total, of_totals

_TYPES = {
    "ScaledJob": "scaled_job",
    "ScaledObject": "scaled_object",
    "TriggerAuthentication": "trigger_authentication",
    "ClusterTriggerAuthentication": "cluster_trigger_authentication",
    "CloudEventSource": "cloudevent_source",
    "ClusterCloudEventSource": "cloudevent_source",
}
_RESOURCES = of_totals(
    "keda_resource_registered_total", "gauge", "Objects, by kind.", ("namespace", "type")
)
_TRIGGERS = of_totals("keda_trigger_registered_total", "gauge", "Triggers, by type.", ("type",))


def families(
    scaled_jobs: Sequence[JobReport],
    scaled_objects: Sequence[ObjectReport],
    others: Iterable[tuple[str, str]],
) -> Iterator[tuple[MetricFamily[Total], list[Total]]]:
    """`others` has the kind and namespace of each object of any other kind."""
    refs = [*(r.ref for r in scaled_jobs), *(r.ref for r in scaled_objects)]
    objects = [*((ref.kind, ref.namespace) for ref in refs), *others]
    totals = Counter((namespace or "default", _TYPES[kind]) for kind, namespace in objects)
    yield _RESOURCES, list(totals.items())
    specs = [*(r.scaled_job for r in scaled_jobs), *(r.scaled_object for r in scaled_objects)]
    types = Counter((trigger.type,) for spec in specs if spec for trigger in spec.triggers)
    yield _TRIGGERS, list(types.items())
