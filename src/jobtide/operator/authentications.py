"""Keep `status.scaledjobs` of each authentication object naming the ScaledJobs that use it."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict

import msgspec

from jobtide.kube.resources import Resource, Resources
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


class _Status(msgspec.Struct):
    scaledjobs: str = ""


class UserLists:
    """For one API group. With `partial`, other operators serve other namespaces."""

    def __init__(self, scaled_jobs: Resources, kinds: list[Resources], *, partial: bool) -> None:
        self._scaled_jobs, self._kinds, self._partial = scaled_jobs, kinds, partial
        self._ours: dict[str, set[str]] = {}
        """By uid, the names in a shared list that we may take out again."""

    async def update(self, writes: WriteQueue) -> None:
        if not self._scaled_jobs.settled or not any(kind.objects for kind in self._kinds):
            return
        users = await _users(list(self._scaled_jobs.objects.values()))
        before, self._ours = self._ours, {}
        for resources in self._kinds:
            for name, resource in resources.objects.items():
                names, stored = users.get((resources.kind, *name), set()), _stored(resource)
                # Two operators that each wrote only their own names would take turns for ever.
                if self._partial and not resource.metadata.namespace:
                    listed, uid = set(filter(None, stored.split(","))), resource.metadata.uid
                    self._ours[uid] = ours = names | (before.get(uid, set()) & listed)
                    names = names | (listed - ours)
                if (named := ",".join(sorted(names)[:_MOST_NAMED])) != stored:
                    changes = {"status": {"scaledjobs": named}}
                    writes.patch(f"{resources.path(name)}/status", resource, changes)


async def _users(scaled_jobs: list[Resource]) -> _Users:
    users: _Users = defaultdict(set)
    for index, scaled_job in enumerate(scaled_jobs):
        if index % 500 == 499:
            await asyncio.sleep(0)
        namespace, name = scaled_job.name
        with contextlib.suppress(msgspec.DecodeError):
            for trigger in msgspec.json.decode(scaled_job.spec, type=_Spec).triggers:
                if ref := trigger.authentication_ref:
                    kind = ref.kind or KINDS[0]
                    users[kind, namespace if kind == KINDS[0] else "", ref.name].add(name)
    return users


def _stored(resource: Resource) -> str:
    try:
        return msgspec.json.decode(resource.status, type=_Status).scaledjobs
    except msgspec.DecodeError:
        return ""
