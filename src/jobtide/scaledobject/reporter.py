"""What one reconciler last decided, as a report, and whether that is news."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from jobtide.api.ref import Ref
from jobtide.api.status import NotReady
from jobtide.controller.conditions import some
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest, text_at
from jobtide.scaledobject.desired import DesiredState
from jobtide.scaledobject.observer import Observer
from jobtide.scaledobject.planner.decision import Plan
from jobtide.scaledobject.planner.snapshot import Workload
from jobtide.scaledobject.report import HpaReport, Report, Totals
from jobtide.scaledobject.status import UNSEEN_WORK_REFRESH_S


class Reporter:
    __slots__ = ("_desired", "_gist", "_hpa", "_observer", "_ref", "last", "totals")

    def __init__(self, ref: Ref, observer: Observer, status: Manifest) -> None:
        self._ref, self._observer = ref, observer
        self._hpa = HpaReport(name, None) if (name := text_at(status, "hpaName")) else None
        self._gist: object = None
        self._desired: DesiredState | None = None
        self.totals = Totals()
        self.last: Report | None = None
        """As of the last pass, without what `report` takes from the triggers as they are now."""

    def record(
        self,
        desired: DesiredState,
        decided: Plan,
        workload: Workload | None,
        original_replicas: int | None,
        not_ready: NotReady | None,
        now: float,
    ) -> bool:
        """Record a pass. True if status may have changed, which is far cheaper to tell here."""
        observer, readers = self._observer, self._observer.readings.triggers.readers
        if scaled_object := desired.scaled_object:
            own = observer.autoscaler.own(scaled_object)
            self._hpa = HpaReport(own.name, own.scaling_active) if own else None
        self.totals.errors += bool(not_ready) or any(reader.error for reader in readers)
        active_at = decided.active or (decided.last_active_at or 0) // UNSEEN_WORK_REFRESH_S
        resource = observer.target.resource if observer.target else ""
        gist = hash(
            (
                not_ready,
                *[(r.error, r.observation and r.observation.active) for r in readers],
                *[reader.trigger.warnings for reader in readers],
                *[(metric.in_fallback, metric.error) for metric in decided.metrics],
                observer.readings.failures.counts,
                (self._hpa, resource, original_replicas, workload and workload.replicas),
                (decided.active, active_at, decided.cooldown_ends_at is None, decided.backlog),
                (decided.limit, len(decided.busy), decided.overdue, decided.other_writer),
            )
        )
        news = desired is not self._desired or gist != self._gist
        self._desired, self._gist = desired, gist
        self.last = Report(
            ref=self._ref,
            generation=desired.generation,
            at=now,
            scaled_object=scaled_object,
            pause=desired.pause,
            not_ready=not_ready,
            plan=decided,
            workload=workload,
            resource=resource,
            original_replicas=original_replicas,
            hpa=self._hpa,
            totals=self.totals,
        )
        return news

    def report(self) -> Report | None:
        """None until the first pass."""
        if (last := self.last) is None or not (scaled_object := last.scaled_object):
            return last
        readings, autoscaler = self._observer.readings, self._observer.autoscaler
        readers = readings.triggers.readers
        metrics = readings.external_metrics(autoscaler.stored_metrics(scaled_object))
        warnings = (
            *scaled_object.warnings,
            *(warning for reader in readers for warning in reader.trigger.warnings),
            *_warnings_of(last.plan),
        )
        return replace(
            last,
            warnings=warnings,
            triggers=tuple(reader.status() for reader in readers),
            metric_names=tuple(metric.name for metric in metrics),
            failures=readings.failures.counts,
        )


def _warnings_of(decided: Plan) -> Iterator[Problem]:
    if decided.other_writer and not decided.standing_back:
        yield Problem("", decided.other_writer)
    if decided.overdue:
        yield Problem(
            "spec.advanced.busyTimeout",
            f"these pods have been busy for longer, and a scale-in may remove them:"
            f" {some(decided.overdue)}; restart any that hang, or raise it",
        )
