"""A metric with its way to samples, and the samples that every kind gives alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

from jobtide.api.ref import Ref
from jobtide.controller.totals import Histogram
from jobtide.scaledjob import report as scaledjob
from jobtide.scaledobject import report as scaledobject
from jobtide.triggers.observation import Observation
from jobtide.triggers.reader import TriggerStatus

JobReport: TypeAlias = scaledjob.Report
ObjectReport: TypeAlias = scaledobject.Report
Report = JobReport | ObjectReport
R = TypeVar("R", bound=Report)
S_contra = TypeVar("S_contra", contravariant=True)

Labels = dict[str, str]
Value = float | Histogram | None
Samples = Iterable[tuple[Labels, Value]]
Kind = Literal["gauge", "counter", "histogram"]
Total = tuple[tuple[str, ...], int]
"""The values of its labels, and a sum over several objects."""


class MetricFamily(NamedTuple, Generic[S_contra]):
    name: str
    """A counter's name gains `_total`."""
    kind: Kind
    help: str
    samples: Callable[[S_contra], Samples]
    only: Callable[[S_contra], object] | None = None
    """A quick test for the few that have samples, so that a scrape spends no time on the rest."""


def one(value: Callable[[R], Value]) -> Callable[[R], Samples]:
    return lambda report: [(labels_of(report.ref), value(report))]


def by(label: str, values: Callable[[R], Mapping[str, Value]]) -> Callable[[R], Samples]:
    return lambda r: [(labels_of(r.ref, **{label: k}), v) for k, v in values(r).items()]


def of_totals(name: str, kind: Kind, meaning: str, labels: tuple[str, ...]) -> MetricFamily[Total]:
    return MetricFamily(
        name, kind, meaning, lambda total: [(dict(zip(labels, total[0], strict=True)), total[1])]
    )


def of_triggers(prefix: str) -> tuple[MetricFamily[Report], ...]:
    return (
        MetricFamily(
            f"{prefix}_up",
            "gauge",
            "1 if the last read gave a count, 0 if it failed.",
            _each_trigger(lambda t: 1 if t.observation else 0 if t.error else None),
        ),
        MetricFamily(
            f"{prefix}_backlog",
            "gauge",
            "Work that is waiting, where that is known, else the trigger's whole count.",
            _each_observed(lambda o: o.count if o.waiting is None else o.waiting),
        ),
        MetricFamily(
            f"{prefix}_waiting",
            "gauge",
            "Work that no worker has taken.",
            _each_observed(lambda o: o.waiting),
        ),
        MetricFamily(
            f"{prefix}_held",
            "gauge",
            "Work that a worker has taken and not finished.",
            _each_observed(lambda o: o.held),
        ),
    )


def labels_of(ref: Ref, **more: str) -> Labels:
    return {"namespace": ref.namespace, ref.kind.lower(): ref.name, "group": ref.group, **more}


def _each_trigger(value: Callable[[TriggerStatus], float | None]) -> Callable[[Report], Samples]:
    return lambda r: [(labels_of(r.ref, trigger=t.name), value(t)) for t in r.triggers]


def _each_observed(value: Callable[[Observation], float | None]) -> Callable[[Report], Samples]:
    return _each_trigger(lambda t: value(t.observation) if t.observation else None)
