"""The series of CloudEventSources. Those of one name in the two API groups are added up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from jobtide.eventing.sender import SourceReport
from jobtide.operator.series.family import Rows, of_rows

_EMITTED = of_rows(
    "keda_cloudeventsource_events_emitted",
    "counter",
    "Tries to send a CloudEvent. `state` is `emitted` or `failed`.",
    *("namespace", "cloudeventsource", "eventsink", "state"),
)
_QUEUED = of_rows(
    "keda_cloudeventsource_events_queued", "gauge", "CloudEvents that wait.", "namespace"
)
_DROPPED = of_rows(
    "jobtide_cloudevents_dropped",
    "counter",
    "CloudEvents that were given up, or that a full queue lost.",
    *("namespace", "cloudeventsource"),
)
FAMILIES = _EMITTED, _QUEUED, _DROPPED


def rows(reports: Sequence[SourceReport]) -> Iterator[Rows]:
    emitted, queued, dropped = (Counter[tuple[str, ...]]() for _ in range(3))
    for report in reports:
        namespace, name = report.ref.namespace, report.ref.name
        if report.destination:
            emitted[namespace, name, report.destination, "emitted"] += report.sent
            emitted[namespace, name, report.destination, "failed"] += report.failed
            queued[namespace,] += report.waiting
            dropped[namespace, name] += report.dropped
    yield _EMITTED, emitted.items()
    yield _QUEUED, queued.items()
    yield _DROPPED, dropped.items()
