"""A manifest as plain JSON values, and ways to look into one that may be malformed anywhere."""

from collections.abc import Iterator
from typing import Any

Manifest = dict[str, Any]
"""One Kubernetes object, as JSON values."""


def without_nulls(value: Any) -> Any:
    """To Kubernetes, a field that is null is one that is not set."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def value_at(value: Any, path: str) -> Any:
    """The value at a path of keys such as `spec.rollout`, or None."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mapping_at(parent: Any, path: str) -> Manifest:
    value = value_at(parent, path)
    return value if isinstance(value, dict) else {}


def text_at(parent: Any, path: str) -> str:
    value = value_at(parent, path)
    return value if isinstance(value, str) else ""


def entries(parent: Any, path: str, *lists: str) -> Iterator[tuple[str, Manifest]]:
    """Each mapping in the parent's lists at these paths, with its own path below `path`."""
    for key in lists:
        items = value_at(parent, key)
        for index, item in enumerate(items if isinstance(items, list | tuple) else ()):
            if isinstance(item, dict):
                yield f"{path}.{key}[{index}]", item
