"""One pool: it counts the slots in use, and wakes the members that may take the free ones."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable

from jobtide.api.jobpool import JobPool, MemberStatus, not_allowed
from jobtide.api.ref import Ref
from jobtide.runtime.clock import monotonic
from jobtide.scaledjob.planner.share import PoolFault, Share
from jobtide.scaledjob.pools.allocator import Contender, allocate, served_after, shares_of
from jobtide.scaledjob.pools.report import PoolReport
from jobtide.scaledjob.pools.seat import Seat, Slot

Fault = tuple[PoolFault, str]

# Long enough for one look to cover a burst of changes, and far shorter than a Job's start.
_GATHER_S = 0.02
# A look goes through every member, so a large pool waits longer and leaves the core to others.
_GATHER_PER_MEMBER_S = 0.0002


class Pool:
    """It exists while it is defined, or while anything names it."""

    def __init__(self, name: str, count_labelled: Callable[[], None]) -> None:
        """`count_labelled` brings `labelled` up to date."""
        self.name, self._count_labelled = name, count_labelled
        self.spec: JobPool | None = None
        self._fault: Fault | None = None
        self._allowed: dict[str, bool] = {}
        self.seats: dict[Seat, None] = {}
        """Whoever last got a slot comes last."""
        self.labelled: dict[Ref, frozenset[Slot]] = {}
        """The Jobs with the pool's label, by a ScaledJob that may have left or be gone."""
        self._uncounted: set[Seat] = set()
        self._stale = False
        self._members = 0
        """The seats that it allows. The others must not be able to slow it down."""
        self._used = self._open_slots = 0
        """`_open_slots` leaves out those of Jobs that no member counts."""
        self._strays: dict[Ref, int] = {}
        self._contenders: dict[Seat, Contender] = {}
        self._clock_s, self._counted_at = 0.0, monotonic()
        self._timer: asyncio.TimerHandle | None = None

    def define(self, given: JobPool | Fault) -> None:
        spec, fault = (given, None) if isinstance(given, JobPool) else (None, given)
        if (spec, fault) != (self.spec, self._fault):
            self.spec, self._fault, self._allowed = spec, fault, {}
            self.changed()
            for seat in self.seats:
                seat.wake()

    def changed(self) -> None:
        self._stale = True
        self._call_members_in(0)

    def jobs_changed(self, seat: Seat) -> None:
        self._uncounted.add(seat)
        self._call_members_in(0)

    def offer(self, seat: Seat) -> Share:
        """With the `room` that it has if it wants all that it can get."""
        self._count()
        room = 0
        if self.spec and self._allows(seat.ref) and self._used < self.spec.max_jobs:
            contenders = self._contenders | {seat: self._contender(seat, math.inf)}
            granted = allocate(self._open_slots, list(contenders.values()))
            room = granted[list(contenders).index(seat)]
        return self.share_of(seat, room)

    def share_of(self, seat: Seat, room: int = 0) -> Share:
        self._count()
        if self.spec and self._allows(seat.ref):
            return Share(
                pool=self.name,
                room=room,
                weight=seat.weight,
                used=seat.used,
                share=round(seat.share, 2),
                pool_used=self._used,
                max_jobs=self.spec.max_jobs,
            )
        fault, why = self._fault or ("Forbidden", not_allowed(self.name, seat.ref.namespace))
        return Share(pool=self.name, weight=seat.weight, fault=fault, unavailable=why)

    def report(self, *, members: bool = True) -> PoolReport | None:
        """None unless it is defined."""
        if not self.spec:
            return None
        self._count()
        spec, rows = self.spec, self._rows() if members else ()
        return PoolReport(name=self.name, max_jobs=spec.max_jobs, used=self._used, members=rows)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _rows(self) -> tuple[MemberStatus, ...]:
        rows = [
            _row(seat.ref, seat.weight, seat.used, seat.share, seat.goal > seat.used)
            for seat in self.seats
            if (seat.weight or seat.used) and self._allows(seat.ref)
        ]
        rows += [_row(ref, 0, used, 0, False) for ref, used in self._strays.items()]
        rows.sort(key=lambda row: (-row.share, row.namespace, row.name, row.group))
        return tuple(rows)

    def _allows(self, ref: Ref) -> bool:
        if ref.namespace not in self._allowed:
            self._allowed[ref.namespace] = bool(self.spec and self.spec.allows(ref.namespace))
        return self._allowed[ref.namespace]

    def _contender(self, seat: Seat, goal: float) -> Contender:
        wanted = int(max(min(goal, self._open_slots) - seat.used, 0))
        return Contender(seat.weight, seat.used, wanted, max(seat.served_s, self._clock_s))

    def _count(self) -> None:
        self._count_labelled()
        while self._uncounted:
            self._stale |= self._uncounted.pop().count(self.name)
        if not self._stale:
            return
        self._stale = False
        self._charge_for_service()
        # Namespaces come and go, while a pool stays for years.
        if len(self._allowed) > len(self.seats) + len(self.labelled):
            self._allowed = {}
        # Anyone can label a Job, so those of other namespaces must not be able to fill the pool.
        seats = [seat for seat in self.seats if self._allows(seat.ref)]
        self._members = len(seats)
        seen: set[Slot] = set()
        for seat in sorted(seats, key=_order_of_counting):
            seat.used, seat.share = max(len(seat.slots - seen), seat.reserved), 0
            seen |= seat.slots
        self._strays = {}
        for ref, slots in self.labelled.items():
            if self._allows(ref) and (strays := len(slots - seen)):
                self._strays[ref] = strays
                seen |= slots
        self._used = sum(seat.used for seat in seats) + sum(self._strays.values())
        contending = [seat for seat in seats if seat.weight and (seat.used or seat.goal)]
        others = self._used - sum(seat.used for seat in contending)
        self._open_slots = max((self.spec.max_jobs if self.spec else 0) - others, 0)
        self._contenders = {seat: self._contender(seat, seat.goal) for seat in contending}
        shares = shares_of(self._open_slots, list(self._contenders.values()))
        for seat, share in zip(contending, shares, strict=True):
            seat.share = share

    def _charge_for_service(self) -> None:
        """For the time since the last count."""
        since, self._counted_at = self._counted_at, monotonic()
        contenders, shares = list(self._contenders.values()), [s.share for s in self._contenders]
        served, self._clock_s = served_after(
            self._counted_at - since, contenders, shares, self._clock_s
        )
        for seat, served_s in zip(self._contenders, served, strict=True):
            seat.served_s = served_s

    def _call_members_in(self, delay_s: float) -> None:
        loop = asyncio.get_running_loop()
        delay_s += _GATHER_S + _GATHER_PER_MEMBER_S * self._members
        if not self._timer or self._timer.when() > loop.time() + delay_s:
            self.close()
            self._timer = loop.call_later(delay_s, self._call_members)

    def _call_members(self) -> None:
        """Wake those who are granted slots, and pass over those who have not come for them."""
        self._count()
        self.close()
        self._timer, now = None, monotonic()
        granted = allocate(self._open_slots, list(self._contenders.values()))
        for seat in [seat for seat, count in zip(self._contenders, granted, strict=True) if count]:
            if seat.called_at is None:
                seat.called_at = now
                seat.wake()
            if (left_s := seat.called_at + seat.patience_s - now) > 0:
                self._call_members_in(left_s)
            else:
                seat.goal = 0
                self.changed()


def _order_of_counting(seat: Seat) -> int:
    """A Job that two namesakes count is charged to the one that creates Jobs."""
    return (-1 if seat.goal else 1) if seat.is_heir else 0


def _row(ref: Ref, weight: int, used: int, share: float, waiting: bool) -> MemberStatus:
    return MemberStatus(
        group=ref.group,
        namespace=ref.namespace,
        name=ref.name,
        weight=weight,
        used=used,
        share=round(share, 2),
        waiting=waiting,
    )
