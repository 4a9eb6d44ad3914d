"""The JSON of the operator's `/v1` routes and of `-o json`. Fields may be added, never changed.

None is unknown. Times are ages, so that the reader's clock does not matter.
"""

from __future__ import annotations

from typing import Generic, TypeVar

import msgspec

from jobtide.api.ref import Ref
from jobtide.scaledjob.planner.decision import Slots


class _Shape(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Trigger(_Shape, frozen=True, kw_only=True):
    name: str
    type: str
    endpoint: str = ""
    active: bool | None = None
    count: float | None = None
    waiting: float | None = None
    held: float | None = None
    target: float | None = None
    age_seconds: float | None = None
    wakeup: str = ""
    error: str = ""


class Revision(_Shape, frozen=True, kw_only=True):
    """The slots that the Jobs of one template hold."""

    revision: str
    role: str
    """`current`, `outdated`, `inherited` from a namesake, or `unknown`."""
    slots: Slots


class Decision(_Shape, frozen=True, kw_only=True):
    wanted: int
    arithmetic: str
    age_seconds: float


class Counts(_Shape, frozen=True, kw_only=True):
    """Jobs, since this operator took up the ScaledJob."""

    created: int
    succeeded: int
    failed: int
    refused: int


class Finding(_Shape, frozen=True):
    reason: str
    message: str
    advice: str = ""


class Summary(_Shape, frozen=True, kw_only=True):
    group: str
    namespace: str
    name: str
    source: str
    """`operator`, or `status` when only the stored objects could be read."""
    state: str
    why: str
    backlog: float | None
    slots: Slots | None
    max_replica_count: int | None

    @property
    def ref(self) -> Ref:
        return Ref(self.group, "ScaledJob", self.namespace, self.name)


class Explanation(Summary, frozen=True, kw_only=True):
    generation: int
    strategy: str | None
    rollout: str | None
    min_replica_count: int | None
    polling_interval_seconds: float | None
    triggers: tuple[Trigger, ...]
    revisions: tuple[Revision, ...]
    busy_jobs: tuple[str, ...] | None = None
    """The Jobs that a trigger names as holding work. None if no trigger gives names."""
    decision: Decision | None = None
    counts: Counts | None = None
    findings: tuple[Finding, ...]
    """The most pressing first."""


S = TypeVar("S", bound=Summary)


class Listing(_Shape, Generic[S], frozen=True):
    items: list[S]
    notes: list[str] = []
    """What the reader should know about where the items came from."""
