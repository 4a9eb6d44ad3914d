"""What a ScaledJob asks for, whether or not it is valid."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from jobtide.api.common import is_paused
from jobtide.api.groups import RolloutStrategy
from jobtide.api.scaledjob.model import ScaledJob, Version
from jobtide.api.scaledjob.parse import parse_scaled_job, version_of
from jobtide.api.status import NotReady
from jobtide.manifests.problems import SpecError
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.planner.canary import template_of
from jobtide.scaledjob.planner.record import Template
from jobtide.scaledjob.planner.rollout import Rollout


class DesiredState(msgspec.Struct, frozen=True, kw_only=True):
    version: Version
    rollout: Rollout
    default_rollout: RolloutStrategy | None
    paused: bool
    scaled_job: ScaledJob | None
    not_ready: NotReady | None
    """Set when the spec is invalid or the ScaledJob is held back."""
    previous: Template | None = None
    """If the last edit switched to canary rollouts, the template before it."""

    @property
    def retry(self) -> str:
        return self.scaled_job.retry if self.scaled_job else ""

    def edited(self, manifest: Manifest, hold: NotReady | None, *, watched: bool) -> DesiredState:
        new = desired_state(manifest, hold, self.default_rollout)
        rollout = self.rollout.after_edit(self.version, new.version, watched=watched)
        old, previous = self.scaled_job, None
        if old and old.rollout != "canary" and new.version.rollout == "canary":
            previous = template_of(old)
        return replace(new, rollout=rollout, previous=previous)


def desired_state(
    manifest: Manifest, hold: NotReady | None, default_rollout: RolloutStrategy | None
) -> DesiredState:
    try:
        scaled_job = parse_scaled_job(manifest, default_rollout=default_rollout)
        version = scaled_job.version
    except SpecError as error:
        scaled_job, hold = None, NotReady("ScaledJobCheckFailed", str(error))
        version = version_of(manifest, default_rollout=default_rollout)
    return DesiredState(
        version=version,
        rollout=Rollout.first_seen(version),
        default_rollout=default_rollout,
        paused=is_paused(manifest["metadata"].get("annotations")),
        scaled_job=scaled_job,
        not_ready=hold,
    )
