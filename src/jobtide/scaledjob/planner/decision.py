"""What the planner decides, with the reasons that status, events, logs and the CLI all quote."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.planner.arithmetic import EPSILON
from jobtide.scaledjob.planner.capacity import Wait
from jobtide.scaledjob.planner.jobs import Job, Stuck
from jobtide.scaledjob.planner.record import Record
from jobtide.scaledjob.planner.share import Share
from jobtide.scaledjob.planner.window_count import WindowCount


class Slots(msgspec.Struct, frozen=True, gc=False):
    """The slots in use, by what their pods are doing."""

    starting: int = 0
    running: int = 0
    terminating: int = 0

    @property
    def total(self) -> int:
        return self.starting + self.running + self.terminating


class Demand(msgspec.Struct, frozen=True, gc=False):
    """What a strategy asks for, before any limit."""

    jobs: int
    reason: str
    recheck_at: float | None = None
    """When the answer may change though nothing else does."""


class Limit(msgspec.Struct, frozen=True, gc=False):
    """Why fewer Jobs are created than are wanted."""

    reason: Literal[
        "MaxReplicaCount",
        "PoolFull",
        "PoolUnavailable",
        "OncePerWindow",
        "Backoff",
        "ProbesUnanswered",
        "IdleJobs",
        "NextPoll",
        "Template",
        "CreateRefused",
        "CreateUnconfirmed",
    ]
    message: str


class Creates(msgspec.Struct, frozen=True):
    """Yields, for each new Job, the trigger that asks for it, or nothing.

    Millions may be wanted, so each is worked out only when it is sent.
    """

    count: int = 0
    unmet: Mapping[str, float] = {}
    """By trigger, the work that no Job is there for. The trigger with the most asks first."""
    least_first: bool = False
    spares: bool = False
    """The Jobs beyond the work are spare workers, which no trigger asks for."""
    proven: ScaledJob | None = None
    """During a canary rollout, the ScaledJob with its last proven template, which the Jobs get."""
    canary: bool = False
    """The first Job gets the current template all the same."""
    checkpoint: str = ""
    """For `Job.checkpoint`."""
    window: WindowCount | None = None
    """The cron window that the Jobs are for, which gives them their names."""

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[str]:
        unmet, choose = dict(self.unmet), min if self.least_first else max
        for _ in range(self.count):
            asking = (name for name in unmet if unmet[name] > EPSILON)
            if name := choose(asking, key=unmet.__getitem__, default=""):
                unmet[name] -= 1
            elif not self.spares:
                name = max(unmet, key=unmet.__getitem__, default="")
            yield name


NO_CREATES = Creates()


class Deletion(msgspec.Struct, frozen=True, gc=False):
    job: Job
    reason: Literal["rollout", "stuck", "crashing", "lost", "canary", "idle", "surplus", "history"]
    """A `stuck` Job has not started, a `crashing` one loops, and a `lost` one's node is dead.

    A `canary` has failed and would try again. An `idle` Job is outdated and has taken nothing, and
    a `surplus` one never had a node and is no longer needed.
    """
    foreground: bool = False
    read_at: float = 0
    """When the triggers showed it to be `idle`. Each new reading earns another try."""

    @property
    def needs_fresh_pods(self) -> bool:
        """The Job goes only if a fresh read shows that the reason still holds."""
        return self.reason in ("stuck", "crashing", "lost", "canary", "surplus")


class Annotation(msgspec.Struct, frozen=True):
    job: Job
    values: Mapping[str, str | None]
    """None removes the key."""


class Canary(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A canary rollout that is under way, or was given up."""

    phase: Literal["Proving", "Failed"]
    revision: str
    proven: str
    """The revision that the other Jobs get."""
    running: str = ""
    """The canary that holds a slot, if one does."""
    failures: int = 0
    job: str = ""
    """The last canary to fail."""
    cause: str = ""
    """What it failed of, such as `exit code 1` or `ImagePull`. There are few enough for a label."""
    why: str = ""
    """The same as a clause, such as `container worker ended with exit code 1`."""


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    record: Record | None = None
    """A new record. Nothing else is done until it is stored."""
    create: Creates = NO_CREATES
    delete: tuple[Deletion, ...] = ()
    annotate: tuple[Annotation, ...] = ()
    decides: bool = False
    """Whether this pass decides how many Jobs to create. KEDA's strategies do so only at a poll."""
    spends_poll: bool = False
    """The next poll must be a whole interval after this one."""
    wanted: int = 0
    reason: str = ""
    """The arithmetic behind `wanted`."""
    limit: Limit | None = None
    backoff: str = ""
    """Why creation is slowed, if it is."""
    slots: Slots = msgspec.field(default_factory=Slots)
    active: bool | None = None
    """None while no trigger is active and one cannot be read."""
    only_spares: bool = False
    """It is active for `minReplicaCount` alone."""
    backlog: float | None = None
    stuck: tuple[tuple[str, Stuck], ...] = ()
    waiting: tuple[tuple[str, Wait], ...] = ()
    """The Jobs that wait for capacity."""
    maybe_idle: tuple[str, ...] = ()
    """The outdated Jobs that may be idle, where the triggers cannot tell."""
    canary: Canary | None = None
    pool: Share | None = None
    pool_wanted: int = 0
    """How many more Jobs would be created if the pool had room."""
    window: str = ""
    """Says which cron window has had all of its Jobs, or closed short of them."""
    lookup_error: str = ""
    """Why `stuck` and `slots` may be incomplete."""
    busy: tuple[str, ...] | None = None
    """The Jobs that a trigger names as holding work. None if no trigger gives names."""
    unproven: str = ""
    """The oldest Job that could be hung with nothing to show it."""
    unstarted: str = ""
    """Says which is the oldest Job that has yet to start."""
    rollout_due: bool = False
    """A rollout has Jobs to delete, once the template passes its dry runs."""
    warnings: tuple[Problem, ...] = ()
    recheck_at: float | None = None
    """When to read the triggers and plan again, if nothing prompts that sooner."""

    @property
    def acts(self) -> bool:
        return bool(self.create or self.delete or self.annotate or self.record)


def earliest(*times: float | None) -> float | None:
    return min((time for time in times if time is not None), default=None)
