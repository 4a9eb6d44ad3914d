"""A number of Jobs to keep running between two times of day, or to start once between them.

Both schedules are compared on the zone's wall clock, as if it had no daylight saving. Going by
instants alone would let a skipped or repeated hour change their order.
"""

from __future__ import annotations

import asyncio
import bisect
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
from cronsim import CronSim, CronSimError

from jobtide.triggers import Key, Problem, Reading, Settings, Trigger
from jobtide.triggers.reading import Window

_IN_METRIC_NAMES = str.maketrans({" ": "", "*": "x", "/": "Sl", "?": "Qm", ",": "Cm"})
# Longer than any shift of a clock, and too short to hold two of them.
_DAY_S = 24 * 3600


def _wall_time(at: int, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(at, zone).replace(tzinfo=None)


def _next_shift(since: int, until: int, zone: tzinfo) -> int:
    """When the zone's clock is next put forward or back, or else `until`."""

    def has_shifted(at: int) -> bool:
        return (_wall_time(at, zone) - _wall_time(since, zone)).total_seconds() != at - since

    return since + bisect.bisect_left(range(since, until), True, key=has_shifted)


def _next(schedule: str, after: datetime, *, reverse: bool = False) -> datetime:
    """Raises ValueError, CronSimError or StopIteration for a schedule with no next time."""
    minute, hour, day, month, weekday = schedule.replace("?", "*").split()
    # For KEDA a day field with a step is a restriction, so either of the two may match.
    day = day.replace("*/", "1-31/") if day != "*/1" else day
    weekday = weekday.replace("*/", "0-6/") if weekday != "*/1" else weekday
    return next(CronSim(f"{minute} {hour} {day} {month} {weekday}", after, reverse=reverse))


class _Moment(NamedTuple):
    """When a schedule's time takes effect. The times that a clock skips share one instant."""

    at: int
    wall: datetime


def _moments(schedule: str, near: int, zone: tzinfo, *, repeats: bool) -> list[_Moment]:
    """In order, from one before the instant `near` to one after it."""
    shown, day = _wall_time(near, zone), timedelta(seconds=_DAY_S)
    shift = abs(_wall_time(near + _DAY_S, zone) - _wall_time(near - _DAY_S, zone) - 2 * day)
    walls = [_next(schedule, shown - shift, reverse=True)]
    while walls[-1] <= shown + shift:
        walls.append(_next(schedule, walls[-1]))
    found = set()
    for wall in walls:
        first, second = (int(wall.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
        if first > second:
            found.add(_Moment(_next_shift(second, first, zone), wall))
        else:
            found |= {_Moment(first, wall), _Moment(second if repeats else first, wall)}
    return sorted(found)


class CronSettings(Settings, frozen=True, kw_only=True):
    is_level = True
    held_in_count = True

    start: Annotated[str, Key("When the window opens: five cron fields.")]
    end: Annotated[str, Key("When it closes.")]
    timezone: Annotated[str, Key("An IANA name, such as Europe/Paris.")]
    desired_replicas: Annotated[
        int,
        msgspec.Meta(gt=0),
        Key("The Jobs to keep running, or with `oncePerWindow` to start in each window."),
    ]
    once_per_window: Annotated[
        bool, Key("Do not replace a Job that ends. Only for a ScaledJob.")
    ] = False

    def problems(self) -> Iterator[Problem]:
        for key, schedule in (("start", self.start), ("end", self.end)):
            try:
                _next(schedule, _wall_time(int(time.time()), UTC))
            except (ValueError, CronSimError, StopIteration):
                yield Problem(key, 'use five cron fields that name real times, as in "0 9 * * 1-5"')
        if self.start.split() == self.end.split() and not self.once_per_window:
            yield Problem("end", "is the same as start; give the time at which the window closes")
        try:
            ZoneInfo(self.timezone)
        except (ValueError, KeyError, OSError):
            yield Problem("timezone", "use an IANA name such as Europe/Paris or UTC")

    def window(self, now: float) -> tuple[bool, float]:
        """Whether it is open, and when that may change."""
        zone, at = ZoneInfo(self.timezone), int(now)
        reached = shown = _wall_time(at, zone)
        if shown.fold and not self._is_hourly():
            # A time of day comes only once, so the window waits for the clock to catch up.
            reached = _wall_time(_next_shift(at - _DAY_S, at, zone) - 1, zone)
        start, end = _next(self.start, reached), _next(self.end, reached)
        wait_s = min(int((min(start, end) - shown).total_seconds()), _DAY_S)
        return end <= start, _next_shift(at, at + wait_s, zone)

    def latest_window(self, now: float) -> tuple[Window, float]:
        """For `oncePerWindow`: the last one to have opened, and when the next opens.

        Every start opens a window, so that none goes without its Jobs.
        """
        zone, repeats = ZoneInfo(self.timezone), self._is_hourly()
        starts = _moments(self.start, int(now), zone, repeats=repeats)
        place = bisect.bisect_right(starts, now, key=lambda start: start.at)
        start, following = starts[place - 1], starts[place]
        end = next(m for m in _moments(self.end, start.at, zone, repeats=repeats) if m > start)
        # One that the clock skips whole is put off, and keeps its length.
        length_s = end.at - start.at or int((end.wall - start.wall).total_seconds())
        window = Window(
            schedule=f"{self.start}/{self.end}/{self.timezone}",
            jobs=self.desired_replicas,
            opens_at=start.at,
            closes_at=min(start.at + length_s, following.at),
        )
        return window, following.at

    def _is_hourly(self) -> bool:
        return all(s.split()[1].startswith(("*", "?")) for s in (self.start, self.end))


class Cron(Trigger[CronSettings]):
    settings_type = CronSettings
    scaler_name = "cronScaler"
    signals = True
    wakeup = "a timer"
    _timer: asyncio.TimerHandle | None = None

    @property
    def metric(self) -> str:
        times = f"{self.settings.start}-{self.settings.end}".translate(_IN_METRIC_NAMES)
        return f"cron-{self.settings.timezone}-{times}"

    async def read(self) -> Reading:
        now, settings, window = time.time(), self.settings, None
        if settings.once_per_window:
            window, next_at = settings.latest_window(now)
            is_open = now < window.closes_at
            until = window.closes_at if is_open else next_at
        else:
            is_open, until = settings.window(now)
        await self.aclose()
        if self.context.signal:
            self._timer = asyncio.get_running_loop().call_later(until - now, self.context.signal)
        return settings.reading(settings.desired_replicas if is_open else 0, window=window)

    async def aclose(self) -> None:
        if self._timer:
            self._timer.cancel()
