"""Our own kinds, kept as the server sent them: one store for each kind and API group."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from jobtide.api.groups import Group
from jobtide.api.ref import Ref
from jobtide.kube.client import ApiClient, path_of
from jobtide.kube.informer import Informer
from jobtide.manifests.values import Manifest
from jobtide.runtime.packed import Packed

Name = tuple[str, str]
"""Namespace and name."""

_NOTHING = msgspec.Raw(b"null")


class Metadata(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    name: str
    uid: str
    resource_version: str
    namespace: str = ""
    generation: int = 1
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    finalizers: tuple[str, ...] = ()
    creation_timestamp: str = ""
    deletion_timestamp: str = ""


class _Sent(msgspec.Struct, gc=False):
    """`spec` and `status` stay bytes, so that no content of theirs can fail a whole list."""

    metadata: Metadata
    spec: msgspec.Raw = _NOTHING
    status: msgspec.Raw = _NOTHING


class Resource(msgspec.Struct, gc=False):
    metadata: Metadata
    spec: msgspec.Raw = _NOTHING
    packed_status: Packed = Packed.of(_NOTHING)

    @property
    def name(self) -> Name:
        return self.metadata.namespace, self.metadata.name


def path_to(ref: Ref) -> str:
    return path_of(ref.api_version, f"{ref.kind.lower()}s", ref.namespace, ref.name)


def reference_to(ref: Ref, uid: str) -> Manifest:
    return {"apiVersion": ref.api_version, "kind": ref.kind, "name": ref.name, "uid": uid}


class Resources:
    """`changed` is given the old and the new object, and whether a list brought the news."""

    def __init__(
        self,
        api: ApiClient,
        group: Group,
        kind: str,
        namespaces: Sequence[str],
        changed: Callable[[Resources, Resource | None, Resource | None, bool], None],
        *,
        optional: bool,
        on_settled: Callable[[], None] = lambda: None,
    ) -> None:
        self.group, self.kind, self.changed = group, kind, changed
        self.objects: dict[Name, Resource] = {}
        scopes = [_Scope(self, namespace) for namespace in namespaces or ("",)]
        self.informers: list[Informer[Any]] = [
            Informer(
                api,
                self.path((scope.namespace, "")),
                _Sent,
                scope,
                optional=optional,
                custom=True,
                on_page=scope.take_page,
                on_settled=on_settled,
            )
            for scope in scopes
        ]

    @property
    def settled(self) -> bool:
        return all(informer.settled for informer in self.informers)

    def ref(self, name: Name) -> Ref:
        return Ref(self.group.name, self.kind, *name)

    def path(self, name: Name) -> str:
        return path_of(self.group.api_version, f"{self.kind.lower()}s", *name)

    def manifest(self, resource: Resource) -> Manifest:
        return {
            "apiVersion": self.group.api_version,
            "kind": self.kind,
            "metadata": msgspec.to_builtins(resource.metadata),
            "spec": msgspec.json.decode(resource.spec),
            "status": resource.packed_status.decoded(),
        }


class _Scope:
    def __init__(self, resources: Resources, namespace: str) -> None:
        self._resources, self.namespace = resources, namespace
        self._was_listed = False

    def take_page(self, items: list[_Sent]) -> list[Resource]:
        """Those of the first list are put at once, so that work on them overlaps the wait.

        Those of a later one wait, since an object that is gone must go before a rival comes.
        """
        kept = list(map(self._kept, items))
        for item in () if self._was_listed else kept:
            self._put(item.name, item, listed=True)
        return kept

    def listed(self, items: list[Resource], asked_at: float) -> None:
        self._was_listed, present = True, {item.name for item in items}
        for name in list(self._resources.objects):
            if name not in present and self.namespace in ("", name[0]):
                self._put(name, None, listed=True)
        for item in items:
            self._put(item.name, item, listed=True)

    def changed(self, item: _Sent, *, deleted: bool) -> None:
        kept = self._kept(item)
        self._put(kept.name, None if deleted else kept, listed=False)

    def _kept(self, item: _Sent) -> Resource:
        """Uncopied, each would keep alive the whole page that it came in."""
        metadata = item.metadata
        metadata.namespace, metadata.uid = sys.intern(metadata.namespace), sys.intern(metadata.uid)
        new = Resource(metadata, item.spec.copy(), Packed.of(item.status))
        old = self._resources.objects.get(new.name)
        return old if old and old == new else new

    def _put(self, name: Name, new: Resource | None, *, listed: bool) -> None:
        objects = self._resources.objects
        old = objects.pop(name, None)
        if new:
            objects[name] = new
        if old != new:
            self._resources.changed(self._resources, old, new, listed)
