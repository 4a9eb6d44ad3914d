"""What names one object."""

from __future__ import annotations

import msgspec

from jobtide.manifests.values import Manifest


class Ref(msgspec.Struct, frozen=True, order=True, cache_hash=True):
    group: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def ref_of(manifest: Manifest) -> Ref:
    metadata = manifest["metadata"]
    group = manifest["apiVersion"].partition("/")[0]
    return Ref(group, metadata.get("namespace") or "default", metadata["name"])
