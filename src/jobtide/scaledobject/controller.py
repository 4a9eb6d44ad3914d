"""Reconcile every ScaledObject that is applied."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from jobtide.api.ref import Ref
from jobtide.controller.context import ControllerContext
from jobtide.controller.controller import Controller
from jobtide.scaledobject.kube.caches import Caches
from jobtide.scaledobject.kube.sweeper import Sweeper
from jobtide.scaledobject.reconciler import ScaledObjectReconciler, Shared
from jobtide.scaledobject.report import Report


class ScaledObjectController(Controller[ScaledObjectReconciler]):
    def __init__(
        self, caches: Caches, context: ControllerContext, release: Callable[[Ref], None]
    ) -> None:
        """`release` is told of a ScaledObject whose deletion need wait no longer."""
        self.sweeper = Sweeper(caches.api, self._marked_pods)
        shared = Shared(caches, self.sweeper.sweep, release)
        super().__init__(lambda found, hold: ScaledObjectReconciler(found, hold, context, shared))

    def reconciler(self, ref: Ref) -> ScaledObjectReconciler | None:
        return self._reconcilers.get(ref)

    def each_report(self) -> Iterator[Report]:
        """Each is made when it is reached, and the caller may await in between."""
        present = filter(None, map(self._reconcilers.get, list(self._reconcilers)))
        return (found for each in present if (found := each.reporter.report()))

    def _marked_pods(self, namespace: str) -> set[str] | None:
        names: set[str] = set()
        for ref, reconciler in self._reconcilers.items():
            if ref.namespace == namespace:
                if (pods := reconciler.marked_pods()) is None:
                    return None
                names.update(pods)
        return names
