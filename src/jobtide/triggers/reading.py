"""What a trigger knows about its backlog at one moment."""

from __future__ import annotations

import msgspec


class Window(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The last window to have opened, of a cron trigger with `oncePerWindow`."""

    schedule: str
    jobs: int
    opens_at: float
    closes_at: float


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    """A field left at None is unknown, which is never the same as zero."""

    count: float
    """The number that KEDA reports for this trigger."""
    target: float
    """How much of the count one Job takes."""
    active: bool
    """Whether the count is above the trigger's activation value."""
    includes_held: bool | None = None
    """Whether `count` includes work that a worker has taken. None: only the user knows."""
    waiting: float | None = None
    """Work that no worker has taken, where the server tells it apart."""
    held: float | None = None
    """Work that a worker has taken and not finished."""
    taken: float | None = None
    """A counter that rises by one for each item that a worker takes."""
    hints: float | None = None
    """A counter that rises by one for each change that may have hidden a take, and may not."""
    checkpoint: str | None = None
    """Text that two readings share only if nothing was taken in between, not even a second time.

    Started Jobs are deleted on its word. So it must be current, and must not come back after the
    server has lost its state. It may change with no take, and is not needed while work waits.
    """
    holders: frozenset[str] | None = None
    """Who holds work, by the names or IP addresses that the server knows them by.

    Everyone named holds work, but some who hold work may be missing.
    """
    held_until_done: bool = False
    """No worker can let go of its work early, so `waiting` and `held` are all the work there is."""
    needs_reclaim: bool = False
    """The count includes what a dead worker held, and only another worker can take that over."""
    only_waiting_is_free: bool = False
    """A new worker can take no more than `waiting`, so held work alone must start no Job."""
    held_lag_s: float = 0.0
    """How long after an item has left `waiting` it may first show in `held`."""
    level: bool = False
    """The count is a number of Jobs to keep running, so work does not make it fall."""
    window: Window | None = None
    """Only for jobtide's own cron trigger."""
    stale_s: float = 0.0
    """How far the numbers may lag behind the truth."""
    blind_spot: str = ""
    """For `explain`: a sentence on what the trigger cannot find out, then one on what helps."""
