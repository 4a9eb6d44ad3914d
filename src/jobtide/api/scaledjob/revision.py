"""The hash that tells one `jobTargetRef` from another.

Running Jobs carry it, so a change to how it is computed would make an upgrade look like a deploy.
"""

from __future__ import annotations

import hashlib
import json

from jobtide.manifests.values import Manifest, without_nulls


def revision_of(job_spec: Manifest) -> str:
    text = json.dumps(without_nulls(job_spec), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
