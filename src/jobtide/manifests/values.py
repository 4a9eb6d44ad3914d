"""The type of a manifest once it is read."""

from typing import Any

Manifest = dict[str, Any]
"""One Kubernetes object, as JSON values."""
