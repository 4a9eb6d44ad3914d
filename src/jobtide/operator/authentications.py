"""Keep each authentication object's status naming the ScaledJobs and ScaledObjects that use it."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict

import msgspec

from jobtide.kube.resources import Resource, Resources
from jobtide.manifests.values import text_at
from jobtide.operator.write_queue import WriteQueue

KINDS = ("TriggerAuthentication", "ClusterTriggerAuthentication")

_MOST_NAMED = 100
# Long enough for one write to cover a whole `kubectl apply`.
GATHER_S = 1

_Users = dict[tuple[str, str, str], set[str]]


class _Ref(msgspec.Struct):
    name: str
    kind: str = ""


class _Trigger(msgspec.Struct, rename="camel"):
    authentication_ref: _Ref | None = None


class _Spec(msgspec.Struct):
    triggers: list[_Trigger]


class UserLists:
    """For one API group. With `partial`, other operators serve other namespaces."""

    def __init__(self, kinds: list[Resources], *, partial: bool) -> None:
        self._kinds, self._partial = kinds, partial
        self._ours: dict[tuple[str, str], set[str]] = {}
        """By uid and field, the names in a shared list that we may take out again."""

    async def update(self, users: list[Resources], writes: WriteQueue) -> None:
        """Also lets go of those that are being deleted."""
        if not any(kind.objects for kind in self._kinds):
            return
        found = {
            f"{each.kind.lower()}s": await _users(list(each.objects.values()))
            for each in users
            if each.settled
        }
        before, self._ours = self._ours, {}
        for resources in self._kinds:
            for name, resource in resources.objects.items():
                writes.remove_finalizer(resources, resource)
                status, changes = resource.packed_status.decoded(), {}
                for field, by_name in found.items():
                    names = by_name.get((resources.kind, *name), set())
                    stored = text_at(status, field)
                    # Two operators that each wrote only their own names would take turns for ever.
                    if self._partial and not resource.metadata.namespace:
                        listed = set(filter(None, stored.split(",")))
                        key = resource.metadata.uid, field
                        self._ours[key] = ours = names | (before.get(key, set()) & listed)
                        names = names | (listed - ours)
                    if (named := ",".join(sorted(names)[:_MOST_NAMED])) != stored:
                        changes[field] = named
                if changes:
                    writes.patch(f"{resources.path(name)}/status", resource, {"status": changes})


async def _users(objects: list[Resource]) -> _Users:
    users: _Users = defaultdict(set)
    for index, user in enumerate(objects):
        if index % 500 == 499:
            await asyncio.sleep(0)
        namespace, name = user.name
        with contextlib.suppress(msgspec.DecodeError):
            for trigger in msgspec.json.decode(user.spec, type=_Spec).triggers:
                if ref := trigger.authentication_ref:
                    kind = ref.kind or KINDS[0]
                    users[kind, namespace if kind == KINDS[0] else "", ref.name].add(name)
    return users
