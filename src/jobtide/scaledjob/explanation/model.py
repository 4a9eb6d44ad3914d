"""A ScaledJob in the JSON of the `/v1` routes. Fields may be added, never changed."""

from __future__ import annotations

from jobtide.controller.explanation import Failure, Finding, Item, Shape, Trigger
from jobtide.scaledjob.planner.decision import Slots


class Revision(Shape, frozen=True, kw_only=True):
    """The slots that the Jobs of one template hold."""

    revision: str
    role: str
    """`current`, `outdated`, `inherited` from a namesake, or `unknown`.

    While a canary rollout is under way or has failed, there are `canary` and `proven` too.
    """
    slots: Slots


class Decision(Shape, frozen=True, kw_only=True):
    wanted: int
    arithmetic: str
    age_seconds: float


class Counts(Shape, frozen=True, kw_only=True):
    """Jobs, since this operator took up the ScaledJob."""

    created: int
    succeeded: int
    failed: int
    refused: int


class Pool(Shape, frozen=True, kw_only=True):
    """A member's place in its JobPool."""

    name: str
    weight: int
    share: float | None = None
    """The slots that are its due, given which members want any now."""
    used: int | None = None
    """The slots of all members together."""
    max_jobs: int | None = None


class Summary(Item, frozen=True, kw_only=True):
    kind: str = "ScaledJob"
    slots: Slots | None
    pool: Pool | None = None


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
    window: str = ""
    """Says which cron window has had all of its Jobs."""
    decision: Decision | None = None
    counts: Counts | None = None
    failures: tuple[Failure, ...] | None = None
    """The latest first."""
    findings: tuple[Finding, ...]
    """The most pressing first."""
