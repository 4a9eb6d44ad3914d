"""A manifest once it is read: plain JSON values."""

from typing import Any

Manifest = dict[str, Any]
"""One Kubernetes object, as JSON values."""


def without_nulls(value: Any) -> Any:
    """To Kubernetes, a field that is null is one that is not set."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
