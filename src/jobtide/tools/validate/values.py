"""Look into a manifest that may be malformed anywhere. Other checks report the malformation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from jobtide.manifests.values import Manifest

POD = "spec.jobTargetRef.template.spec"


def mapping_at(value: Any, path: str) -> Manifest:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def runs_jobs(manifest: Manifest) -> bool:
    """Whether its spec is a job's. KEDA 1.x wrote one as a ScaledObject."""
    spec = mapping_at(manifest, "spec")
    return "jobTargetRef" in spec or spec.get("scaleType") == "job"


def text_at(mapping: Manifest, key: str) -> str:
    value = mapping.get(key)
    return value if isinstance(value, str) else ""


def entries(parent: Manifest, path: str, *keys: str) -> Iterator[tuple[str, Manifest]]:
    """The path and value of each mapping in the parent's lists of these names."""
    for key in keys:
        items = parent.get(key)
        for index, item in enumerate(items if isinstance(items, list) else ()):
            if isinstance(item, dict):
                yield f"{path}.{key}[{index}]", item
