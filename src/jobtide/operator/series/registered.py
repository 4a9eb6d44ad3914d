"""KEDA's counts of objects and triggers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from jobtide.operator.series.family import JobReport, R, Rows, of_rows

_TYPES = {
    "ScaledJob": "scaled_job",
    "ScaledObject": "scaled_object",
    "TriggerAuthentication": "trigger_authentication",
    "ClusterTriggerAuthentication": "cluster_trigger_authentication",
    "CloudEventSource": "cloudevent_source",
    "ClusterCloudEventSource": "cloudevent_source",
}
_RESOURCES = of_rows(
    "keda_resource_registered_total", "gauge", "Objects, by kind.", "namespace", "type"
)
_TRIGGERS = of_rows("keda_trigger_registered_total", "gauge", "Triggers, by type.", "type")
FAMILIES = _RESOURCES, _TRIGGERS


class Counts:
    def __init__(self) -> None:
        self.objects = Counter[tuple[str, str]]()
        """By kind and namespace."""
        self._triggers = Counter[str]()

    def counting(self, reports: Iterable[R]) -> Iterator[R]:
        for report in reports:
            self.objects[report.ref.kind, report.ref.namespace] += 1
            spec = report.scaled_job if isinstance(report, JobReport) else report.scaled_object
            for trigger in spec.triggers if spec else ():
                self._triggers[trigger.type] += 1
            yield report

    def rows(self) -> Iterator[Rows]:
        resources = Counter[tuple[str, str]]()
        for (kind, namespace), count in self.objects.items():
            resources[namespace or "default", _TYPES[kind]] += count
        yield _RESOURCES, resources.items()
        yield _TRIGGERS, (((name,), count) for name, count in self._triggers.items())
