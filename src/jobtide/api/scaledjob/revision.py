"""The hash that tells one `jobTargetRef` from another.

Running Jobs carry it, so a change to how it is computed would make an upgrade look like a deploy.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any

from jobtide.manifests.values import Manifest


def revision_of(job_spec: Manifest) -> str:
    text = json.dumps(_without_nulls(job_spec), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value
