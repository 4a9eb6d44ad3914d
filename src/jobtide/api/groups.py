"""What differs between the two API groups, and the names that both share."""

from __future__ import annotations

from typing import Literal

import msgspec

RolloutStrategy = Literal["immediate", "gradual", "canary"]
Strategy = Literal["default", "accurate", "custom", "eager", "exact"]

VERSION = "v1alpha1"
KEDA_V1 = "keda.k8s.io"
"""The group of KEDA 1.x, which jobtide only migrates from."""

# These are stored on users' objects, so none of them may ever change.
GENERATION_ANNOTATION = "scaledjob.keda.sh/generation"
REVISION_ANNOTATION = "scaledjob.jobtide.sh/revision"
SPARED_ANNOTATION = "scaledjob.jobtide.sh/spared-by"
ENDED_ANNOTATION = "scaledjob.jobtide.sh/ended-by"
IMMEDIATE_ANNOTATION = "scaledjob.jobtide.sh/immediate-at"
ADOPTED_ANNOTATION = "scaledjob.jobtide.sh/adopted-by"
SILENT_ANNOTATION = "scaledjob.jobtide.sh/silent"
CHECKPOINT_ANNOTATION = "scaledjob.jobtide.sh/checkpoint"
MANUAL_ANNOTATION = "scaledjob.jobtide.sh/manual"
POOL_LABEL = "scaledjob.jobtide.sh/pool"
RECORD_LABEL = "scaledjob.jobtide.sh/record-of"
RETRY_ANNOTATION = "jobtide.sh/retry"
HELD_TTL_ANNOTATION = "scaledjob.jobtide.sh/held-ttl"
TRIGGER_LABEL = "scaledjob.jobtide.sh/trigger"
OPTIONS_ANNOTATION = "jobtide.sh/options"
PAUSED_ANNOTATION = "autoscaling.keda.sh/paused"
EXCLUDED_LABELS_ANNOTATION = "scaledjob.keda.sh/job-excluded-labels"
KEDA_FINALIZER = "finalizer.keda.sh"


class Group(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    name_label: str
    strategy: Strategy
    strict_template: bool
    """Whether an unknown field in `jobTargetRef` is an error, or only a warning."""

    @property
    def api_version(self) -> str:
        return f"{self.name}/{VERSION}"


KEDA = Group(
    name="keda.sh",
    name_label="scaledjob.keda.sh/name",
    strategy="default",
    strict_template=False,
)
JOBTIDE = Group(
    name="jobtide.sh",
    name_label="scaledjob.jobtide.sh/name",
    strategy="exact",
    strict_template=True,
)
GROUPS = {group.name: group for group in (JOBTIDE, KEDA)}
