"""A reading with its time, and with the user's own settings applied. All else reads this."""

from __future__ import annotations

from msgspec.structs import asdict

from jobtide.api.triggers import TriggerSpec
from jobtide.triggers.reading import Reading

NEEDS_INCLUDES_HELD = (
    "the exact strategy must know whether this count includes work that a worker has already"
    ' taken; set includesHeld to "true" if an item is counted until it is done, or to "false" if'
    " it leaves the count when a worker takes it"
)


class Observation(Reading, frozen=True, kw_only=True, gc=False):
    """`waiting` is None if the count includes held work and the two cannot be told apart."""

    trigger: str
    at: float
    """When the read began, in seconds since the epoch."""
    min_interval_s: float
    """The trigger is not read again sooner than this."""
    has_work: bool
    """Like `active`, but also true if work waits that a count of held work leaves out."""
    own_held: float | None
    """Like `held`, without what is another trigger's to count."""
    stale_is_set: bool
    """The user gave `stale_s`, so it is taken as it stands."""

    @property
    def next_read_at(self) -> float:
        return self.at + self.min_interval_s

    @property
    def known_until(self) -> float:
        """What happened after this time may be missing from the numbers."""
        return self.at - self.stale_s

    @property
    def total(self) -> float:
        """All unfinished work, as far as it is known."""
        return self.count if self.waiting is None else self.waiting + (self.own_held or 0)

    @property
    def needs_includes_held(self) -> bool:
        return self.includes_held is None and self.waiting is None


def observe(
    spec: TriggerSpec, reading: Reading, at: float, min_interval_s: float = 0.25
) -> Observation:
    fields, waiting, held = asdict(reading), reading.waiting, reading.held
    if spec.includes_held:
        waiting, held = None, held and min(held, reading.count)
    elif waiting is None and False in (spec.includes_held, reading.includes_held):
        waiting = reading.count
    fields["waiting"] = waiting
    if spec.includes_held is not None:
        fields["includes_held"] = spec.includes_held
    if spec.stale_s is not None:
        fields["stale_s"] = spec.stale_s
    return Observation(
        **fields,
        trigger=spec.label_value,
        at=at,
        min_interval_s=min_interval_s,
        has_work=reading.active or (not reading.count and bool(waiting)),
        own_held=held,
        stale_is_set=spec.stale_s is not None,
    )
