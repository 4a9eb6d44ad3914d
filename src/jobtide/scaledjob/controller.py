"""Reconcile every ScaledJob that is applied."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from jobtide.api.groups import RolloutStrategy
from jobtide.api.ref import Ref
from jobtide.api.status import NotReady
from jobtide.controller.context import ControllerContext
from jobtide.controller.controller import Controller
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.backend import Backend
from jobtide.scaledjob.desired import desired_state
from jobtide.scaledjob.pools.registry import Pools
from jobtide.scaledjob.reconciler import ScaledJobReconciler, Shared
from jobtide.scaledjob.report import Report


class ScaledJobController(Controller[ScaledJobReconciler]):
    def __init__(
        self,
        backend: Backend,
        context: ControllerContext,
        default_rollout: RolloutStrategy | None = None,
        pools: Pools | None = None,
    ) -> None:
        self.pools = pools or Pools()
        shared = Shared(backend, self.pools)

        def new(manifest: Manifest, hold: NotReady | None) -> ScaledJobReconciler:
            desired = desired_state(manifest, hold, default_rollout)
            return ScaledJobReconciler(manifest, desired, context, shared)

        super().__init__(new)

    def report(self, ref: Ref) -> Report | None:
        reconciler = self._reconcilers.get(ref)
        return _report_of(reconciler) if reconciler else None

    def reports(self) -> list[Report]:
        return list(self.each_report())

    def each_report(self) -> Iterator[Report]:
        """Each is made when it is reached, and the caller may await in between."""
        return filter(None, map(self.report, list(self._reconcilers)))


def _report_of(reconciler: ScaledJobReconciler) -> Report | None:
    """A share changes with the other members' work, and so without a new plan."""
    report, member = reconciler.reporter.report(), reconciler.pool.member
    if report and member and member.ready:
        return replace(report, plan=replace(report.plan, pool=member.share()))
    return report
