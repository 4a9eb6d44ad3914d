"""What a loop is given: the setting that all loops share, and its own orders."""

from __future__ import annotations

import msgspec

from jobtide.api.scaledjob.model import ScaledJob, Version
from jobtide.engine.backend import Backend
from jobtide.engine.pacing import Clock
from jobtide.engine.readers import OpenSource
from jobtide.engine.report import Obstacle
from jobtide.engine.turns import Batches, Turnstile, Writers
from jobtide.planner.edits import Edits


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
