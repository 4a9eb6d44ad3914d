"""Which ScaledObject gets a target that several name."""

from __future__ import annotations

import msgspec

from jobtide.api.groups import KEDA, PAUSED_ANNOTATION
from jobtide.api.ref import Ref
from jobtide.api.scaledobject.model import Target, target_named
from jobtide.api.scaledobject.parse import check_pause
from jobtide.api.status import NotReady
from jobtide.kube.resources import Resource
from jobtide.manifests.fields import Checker
from jobtide.scaledobject.kube.objects import Key


class _TargetRef(msgspec.Struct, rename="camel"):
    name: str
    api_version: str | None = None
    kind: str | None = None


class _Spec(msgspec.Struct, rename="camel"):
    scale_target_ref: _TargetRef


class _Entry(msgspec.Struct, frozen=True, gc=False):
    target: Target
    created: str
    deleting: bool
    stands_aside: bool


class Rivals:
    """One in `keda.sh` comes first, since KEDA may be running it. Then the oldest does."""

    def __init__(self) -> None:
        self._entries: dict[Ref, _Entry] = {}
        self._by_target: dict[Key, tuple[Ref, ...]] = {}

    def put(self, ref: Ref, resource: Resource | None) -> set[Ref]:
        """Returns the others for which this may change the answer."""
        old, new = self._entries.pop(ref, None), _entry(resource) if resource else None
        if new:
            self._entries[ref] = new
        if old == new:
            return set()
        others: set[Ref] = set()
        for entry in filter(None, (old, new)):
            key = (ref.namespace, *entry.target.key)
            rest = tuple(each for each in self._by_target.pop(key, ()) if each != ref)
            others.update(rest)
            if entry is new or rest:
                self._by_target[key] = (*rest, ref) if entry is new else rest
        return others

    def target(self, ref: Ref) -> Target | None:
        return entry.target if (entry := self._entries.get(ref)) else None

    def hold(self, ref: Ref) -> NotReady | None:
        own = self._entries.get(ref)
        if not own or (own.stands_aside and not own.deleting):
            return None
        claims = [
            (each.group != KEDA.name, entry.created, each)
            for each in self._by_target[(ref.namespace, *own.target.key)]
            if not ((entry := self._entries[each]).deleting or entry.stands_aside)
        ]
        if not claims or (first := min(claims)[2]) == ref:
            return None
        fix = f'annotate it with {PAUSED_ANNOTATION}: "true" alone, or delete one of the two'
        if first.name == ref.name:
            why = f"the {first.group} ScaledObject of the same name still scales {own.target}"
            return NotReady("WaitingForNamesake", f"{why}; {fix}")
        why = f"the {first.group} ScaledObject {first.name} already scales {own.target}"
        return NotReady("OtherWriter", f"{why}; {fix}")


def _entry(resource: Resource) -> _Entry | None:
    try:
        named = msgspec.json.decode(resource.spec, type=_Spec).scale_target_ref
    except msgspec.DecodeError:
        return None
    metadata = resource.metadata
    return _Entry(
        target_named(named.api_version or "", named.kind or "", named.name),
        metadata.creation_timestamp,
        bool(metadata.deletion_timestamp),
        check_pause(metadata.annotations or {}, Checker()).leaves_count,
    )
