"""Which ScaledJobs are reconciled, and which of them wait for a namesake."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from jobtide.api.groups import JOBTIDE, KEDA
from jobtide.api.ref import Ref
from jobtide.api.status import NotReady
from jobtide.kube.client import ApiClient
from jobtide.kube.resources import Resource
from jobtide.operator.feed import Feed
from jobtide.scaledjob.kube.namesakes import Namesakes


class ScaledJobFeed(Feed):
    def __init__(
        self,
        api: ApiClient,
        namespaces: Sequence[str],
        groups: Collection[str],
        edited: Callable[[], None],
    ) -> None:
        super().__init__(api, "ScaledJob", namespaces, groups, edited, optional=False)
        self._ours = self.resources[JOBTIDE.name]
        self._namesakes = Namesakes(lambda name: self._dispatch(self._ours.ref(name)))

    def _note(self, ref: Ref, resource: Resource | None) -> list[Ref]:
        name = ref.namespace, ref.name
        if ref.group == KEDA.name:
            return [self._ours.ref(name)] if name in self._ours.objects else []
        if not resource or resource.metadata.deletion_timestamp:
            self._namesakes.forget(name)
        return []

    def _admit(self, ref: Ref, resource: Resource) -> bool:
        if self._writes:
            self._writes.remove_finalizer(self.resources[ref.group], resource)
        return not resource.metadata.deletion_timestamp

    def _hold(self, ref: Ref) -> NotReady | None:
        if ref.group == KEDA.name:
            return None
        name = ref.namespace, ref.name
        return self._namesakes.hold(name, self.resources[KEDA.name].objects.get(name))
