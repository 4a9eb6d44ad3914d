"""Watch one kind in both API groups, and hand its objects to their controller as they change."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import structlog

from jobtide.api.groups import GROUPS, KEDA
from jobtide.api.ref import Ref
from jobtide.api.status import Event, NotReady
from jobtide.controller.controller import Controller
from jobtide.kube.client import ApiClient
from jobtide.kube.informer import Informer
from jobtide.kube.resources import Resource, Resources
from jobtide.operator.served import Served
from jobtide.operator.write_queue import WriteQueue

log = structlog.get_logger()

# Starting thousands of loops in one turn of the event loop would outlast the Lease.
_STARTS_PER_TURN = 50


class Feed(ABC):
    def __init__(
        self,
        api: ApiClient,
        kind: str,
        namespaces: Sequence[str],
        groups: Collection[str],
        edited: Callable[[], None],
        *,
        optional: bool,
    ) -> None:
        """`edited` is called when a spec, or what is served, has changed.

        An `optional` kind that the operator has no right to read counts as having no objects.
        """
        self.kind, self._edited = kind, edited
        crd = f"{kind.lower()}s.{KEDA.name}"
        served = Served(api, crd, groups, self._dispatch_all, self._check_fed)
        self.served = served.groups
        self._controller: Controller[Any] | None = None
        self._writes: WriteQueue | None = None
        self._queued: asyncio.Queue[Ref] = asyncio.Queue()
        self.fed = asyncio.Event()
        """Set once the controller that is being served has been given every object."""
        self.resources = {
            name: Resources(
                api,
                group,
                kind,
                namespaces,
                self._on_change,
                optional=optional or name not in self.served,
                on_settled=self._dispatch_all,
            )
            for name, group in GROUPS.items()
        }
        watches = [each for part in self.resources.values() for each in part.informers]
        self.informers: list[Informer[Any]] = watches + served.informers

    @abstractmethod
    def _note(self, ref: Ref, resource: Resource | None) -> Iterable[Ref]:
        """Take in a change, served or not. Returns the other objects whose hold it may change."""

    @abstractmethod
    def _admit(self, ref: Ref, resource: Resource) -> bool:
        """See to a served object's finalizers. False if it is to have no reconciler."""

    @abstractmethod
    def _hold(self, ref: Ref) -> NotReady | None:
        """Why this object must leave the work to another."""

    def find(self, ref: Ref) -> Resource | None:
        """None unless it is served."""
        objects = self.resources[ref.group].objects
        return objects.get((ref.namespace, ref.name)) if ref.group in self.served else None

    async def serve(self, controller: Controller[Any]) -> None:
        """Feed the controller until cancelled. It stands by until `lead`."""
        self._controller = controller
        controller.stand_by()
        try:
            self._dispatch_all()
            while True:
                for _ in range(_STARTS_PER_TURN):
                    self._dispatch(await self._queued.get())
                    self._check_fed()
                await asyncio.sleep(0)
        finally:
            self._controller = self._writes = None
            self.fed.clear()

    def lead(self, writes: WriteQueue | None) -> None:
        """Start the controller that is being served. With no `writes`, nothing is written."""
        assert self._controller
        self._writes = writes
        self._controller.start()
        for group in self.served:
            resources = self.resources[group]
            for name, resource in resources.objects.items():
                self._admit(resources.ref(name), resource)

    def _on_change(
        self, resources: Resources, old: Resource | None, new: Resource | None, listed: bool
    ) -> None:
        if not (resource := new or old):
            return
        ref = resources.ref(resource.name)
        others = self._note(ref, new)
        if listed and not old:
            self._dispatch_soon(ref)
        else:
            self._dispatch(ref, watched=not listed)
        for other in others:
            self._dispatch(other)
        if not old or not new or old.spec != new.spec:
            self._edited()
        if not new and not listed and self._writes and ref.group in self.served:
            event = Event("Warning", f"{self.kind}Deleted", f"the {self.kind} was deleted")
            self._writes.record(resources, resource, event)

    def _dispatch_all(self) -> None:
        for resources in self.resources.values():
            for name in resources.objects:
                self._dispatch_soon(resources.ref(name))
        self._check_fed()
        self._edited()

    def _check_fed(self) -> None:
        if self._controller and self._queued.empty() and all(i.settled for i in self.informers):
            self.fed.set()

    def _dispatch_soon(self, ref: Ref) -> None:
        if self._controller:
            self._queued.put_nowait(ref)

    def _dispatch(self, ref: Ref, *, watched: bool = False) -> None:
        if (controller := self._controller) is None:
            return
        try:
            if not ((resource := self.find(ref)) and self._admit(ref, resource)):
                controller.remove(ref)
            # Until the `keda.sh` objects are listed, any other may have a namesake.
            elif ref.group == KEDA.name or self.resources[KEDA.name].settled:
                manifest = self.resources[ref.group].manifest(resource)
                hold, status = self._hold(ref), resource.packed_status
                controller.apply(manifest, hold=hold, watched=watched, packed_status=status)
        except Exception:  # One object must not end the watch that all of them share.
            log.exception(f"cannot take in the {self.kind}", **ref.log_fields)
            controller.remove(ref)
