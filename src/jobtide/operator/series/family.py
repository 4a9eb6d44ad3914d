"""A metric with its way to samples, and the subjects that every kind has alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from jobtide.controller.totals import Histogram
from jobtide.scaledjob import report as scaledjob
from jobtide.scaledobject import report as scaledobject
from jobtide.triggers.reader import TriggerStatus

JobReport: TypeAlias = scaledjob.Report
ObjectReport: TypeAlias = scaledobject.Report
Report = JobReport | ObjectReport
R = TypeVar("R", bound=Report)
S_contra = TypeVar("S_contra", contravariant=True)
T = TypeVar("T")

Labels = dict[str, str]
Value = float | Histogram | None
Kind = Literal["gauge", "counter", "histogram"]
Row: TypeAlias = tuple[tuple[str, ...], T]
"""The values of a series' labels, and its subject."""


class Subjects(NamedTuple, Generic[S_contra, T]):
    """What has a series, such as each trigger. Families that share it share the work on labels."""

    labels: tuple[str, ...]
    rows: Callable[[Sequence[S_contra]], Sequence[Row[T]]]

    def family(
        self, name: str, kind: Kind, meaning: str, value: Callable[[T], Value]
    ) -> MetricFamily[S_contra]:
        return MetricFamily(name, kind, meaning, self, value)

    def gauge(self, name: str, meaning: str, value: Callable[[T], Value]) -> MetricFamily[S_contra]:
        return self.family(name, "gauge", meaning, value)

    def counter(
        self, name: str, meaning: str, value: Callable[[T], Value]
    ) -> MetricFamily[S_contra]:
        return self.family(name, "counter", meaning, value)


class MetricFamily(NamedTuple, Generic[S_contra]):
    name: str
    """A counter's name gains `_total`."""
    kind: Kind
    help: str
    subjects: Subjects[S_contra, Any]
    value: Callable[[Any], Value]
    """Of a subject. With None it has no series."""

    def samples(self, *sources: S_contra) -> Iterator[tuple[Labels, Value]]:
        for labels, subject in self.subjects.rows(sources):
            yield dict(zip(self.subjects.labels, labels, strict=True)), self.value(subject)


Part = tuple[Sequence[MetricFamily[Any]], Sequence[Any]]
"""Families, and some of the sources to take their samples from."""
Rows = tuple[MetricFamily[Row[Value]], Iterable[Row[Value]]]


class Objects(Generic[R]):
    """The subjects that have the labels of an object of one kind."""

    def __init__(self, kind: str) -> None:
        self._labels = "namespace", kind.lower(), "group"
        self.each = Subjects[R, R](
            self._labels,
            lambda reports: [((r.ref.namespace, r.ref.name, r.ref.group), r) for r in reports],
        )

    def by(self, label: str, subjects: Callable[[R], Mapping[str, T]]) -> Subjects[R, T]:
        def rows(reports: Sequence[R]) -> list[Row[T]]:
            return [
                ((r.ref.namespace, r.ref.name, r.ref.group, key), subject)
                for r in reports
                for key, subject in subjects(r).items()
            ]

        return Subjects((*self._labels, label), rows)

    def having(self, part: Callable[[R], T | None], **labels: Callable[[T], str]) -> Subjects[R, T]:
        """That part of each report that has one, with labels of its own."""

        def rows(reports: Sequence[R]) -> list[Row[T]]:
            return [
                ((r.ref.namespace, r.ref.name, r.ref.group, *[f(it) for f in labels.values()]), it)
                for r in reports
                if (it := part(r)) is not None
            ]

        return Subjects((*self._labels, *labels), rows)

    def of_triggers(self, prefix: str) -> tuple[MetricFamily[R], ...]:
        each = Subjects[R, TriggerStatus](
            (*self._labels, "trigger"),
            lambda reports: [
                ((r.ref.namespace, r.ref.name, r.ref.group, trigger.name), trigger)
                for r in reports
                for trigger in r.triggers
            ],
        )
        return (
            each.gauge(
                f"{prefix}_up",
                "1 if the last read gave a count, 0 if it failed.",
                lambda t: 1 if t.observation else 0 if t.error else None,
            ),
            each.gauge(
                f"{prefix}_backlog",
                "Work that is waiting, where that is known, else the trigger's whole count.",
                lambda t: (
                    (o.count if o.waiting is None else o.waiting) if (o := t.observation) else None
                ),
            ),
            each.gauge(
                f"{prefix}_waiting",
                "Work that no worker has taken.",
                lambda t: t.observation.waiting if t.observation else None,
            ),
            each.gauge(
                f"{prefix}_held",
                "Work that a worker has taken and not finished.",
                lambda t: t.observation.held if t.observation else None,
            ),
        )


def itself(value: Value) -> Value:
    return value


def of_rows(name: str, kind: Kind, meaning: str, *labels: str) -> MetricFamily[Row[Value]]:
    """A family whose sources are already its labels and values."""
    return Subjects[Row[Value], Value](labels, list).family(name, kind, meaning, itself)
