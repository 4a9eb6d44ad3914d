"""What names one object."""

from __future__ import annotations

import sys

import msgspec

from jobtide.api.groups import VERSION
from jobtide.api.interning import interned
from jobtide.manifests.values import Manifest


class Ref(msgspec.Struct, frozen=True, order=True, cache_hash=True):
    group: str
    kind: str
    namespace: str
    name: str

    @property
    def api_version(self) -> str:
        return f"{self.group}/{VERSION}"

    @property
    def log_fields(self) -> dict[str, str]:
        """How a log line names the object, as in `scaledjob=media/resize`."""
        return {self.kind.lower(): str(self)}

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def ref_of(manifest: Manifest) -> Ref:
    metadata = manifest["metadata"]
    group = sys.intern(manifest["apiVersion"].partition("/")[0])
    namespace = metadata.get("namespace") or "default"
    return interned(Ref(group, manifest["kind"], namespace, metadata["name"]))
