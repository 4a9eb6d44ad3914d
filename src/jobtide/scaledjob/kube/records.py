"""A ScaledJob's record, in a ControllerRevision that the ScaledJob owns.

Such an object's data cannot be changed, so each write makes the next in line and deletes those
before it. Two operators that write at once collide on the name.
"""

from __future__ import annotations

import contextlib

import msgspec

from jobtide.api.groups import GROUPS, KEDA, RECORD_LABEL
from jobtide.api.ref import Ref
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import list_all
from jobtide.kube.resources import reference_to
from jobtide.scaledjob.names import prefix_of


class _Metadata(msgspec.Struct):
    name: str


class _Revision(msgspec.Struct):
    metadata: _Metadata
    revision: int
    data: msgspec.Raw = msgspec.Raw(b"{}")


class Records:
    __slots__ = ("_api", "_names", "_ref", "_serial", "_uid")

    def __init__(self, api: ApiClient, ref: Ref, uid: str) -> None:
        self._api, self._ref, self._uid = api, ref, uid
        self._serial = 0
        self._names: list[str] = []
        """Of those that are stored."""

    async def load(self) -> bytes | None:
        """With none of its own, it starts from its `keda.sh` namesake's."""
        found = await self._list(f"{RECORD_LABEL}={self._uid}")
        self._names = [each.metadata.name for each in found]
        self._serial = max([self._serial, *(each.revision for each in found)])
        if not found and self._ref.group != KEDA.name:
            found = await self._list(f"{KEDA.name_label}={self._ref.name}")
        return bytes(max(found, key=lambda each: each.revision).data) if found else None

    async def save(self, data: bytes) -> None:
        serial = self._serial + 1
        name = f"{prefix_of(self._ref.name, self._uid)}record-{serial}"
        manifest = {
            "apiVersion": "apps/v1",
            "kind": "ControllerRevision",
            "metadata": {
                "name": name,
                "labels": {
                    RECORD_LABEL: self._uid,
                    GROUPS[self._ref.group].name_label: self._ref.name,
                    "app.kubernetes.io/managed-by": "jobtide",
                },
                "ownerReferences": [reference_to(self._ref, self._uid) | {"controller": True}],
            },
            "revision": serial,
            "data": msgspec.Raw(data),
        }
        await self._api.request("POST", self._path(), manifest)
        older, self._names, self._serial = self._names, [name], serial
        for each in older:
            # One that stays does no harm, and goes after the next load or with its owner.
            with contextlib.suppress(ApiError):
                await self._api.request("DELETE", self._path(each))

    async def _list(self, selector: str) -> list[_Revision]:
        return await list_all(self._api, self._path(), _Revision, {"labelSelector": selector})

    def _path(self, name: str = "") -> str:
        return path_of("apps/v1", "controllerrevisions", self._ref.namespace, name)
