"""What a ScaledJob must not forget in a restart, and its Jobs cannot tell.

This is stored in users' clusters and state folders, so a field may be added and never changed.
"""

from __future__ import annotations

from typing import Any

import msgspec

from jobtide.scaledjob.planner.window_count import WindowCount


class Stored(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    pass


class Template(Stored, frozen=True, kw_only=True):
    revision: str
    generation: int
    job_target_ref: dict[str, Any]


class Trial(Stored, frozen=True, kw_only=True):
    """How the canaries of one revision have fared since the last `jobtide retry`."""

    revision: str
    retry: str = ""
    earlier: tuple[str, ...] = ()
    """The uids of the Jobs that had failed before it began."""
    failed: tuple[str, ...] = ()
    """The uids of its canaries that failed. The rest describes the last of them."""
    job: str = ""
    cause: str = ""
    why: str = ""


class Record(Stored, frozen=True, kw_only=True):
    proven: Template | None = None
    uid: str = ""
    generation: int = 0
    """Both are the ScaledJob's, when `proven` was last known to be the latest that works."""
    trial: Trial | None = None
    windows: tuple[WindowCount, ...] = ()


EMPTY = Record()
