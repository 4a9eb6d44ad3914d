"""What a loop is given: the setting that all loops share, and its own orders."""

from __future__ import annotations

import msgspec

from jobtide.api.scaledjob.model import ScaledJob, Version
from jobtide.runtime.clock import Clock
from jobtide.runtime.limits import Batches, Turnstile, Writers
from jobtide.scaledjob.backend import Backend
from jobtide.scaledjob.planner.edits import Edits
from jobtide.scaledjob.report import Obstacle
from jobtide.triggers.reader import OpenSource


class Setting(msgspec.Struct, frozen=True, kw_only=True):
    backend: Backend
    open_source: OpenSource
    clock: Clock
    shadow: bool
    """Log what would be created and deleted, in place of doing it."""
    turnstile: Turnstile = msgspec.field(default_factory=Turnstile)
    batches: Batches = msgspec.field(default_factory=Batches)
    status_writers: Writers = msgspec.field(default_factory=Writers)


class Orders(msgspec.Struct, frozen=True, kw_only=True):
    """A plan is carried out only while its orders are the current ones."""

    version: Version
    edits: Edits
    paused: bool
    scaled_job: ScaledJob | None
    obstacle: Obstacle | None
    """Set when the spec is invalid or the ScaledJob is held back."""
