"""The base of triggers that read the newest point of a metric in Cloud Monitoring."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Annotated, ClassVar, NamedTuple, TypeVar

import msgspec

from jobtide.scalers.common.gcp import GcpSettings, GcpTrigger
from jobtide.triggers import Problem, Reading, TriggerError

PROJECT = r"[a-z0-9][a-z0-9.:-]*"
"""It goes into paths and queries, so it lets through no quote, backslash, slash or space."""
# Google's own metrics are sampled each minute, and visible up to two minutes later.
_STALE_S = 180.0
SHORTEST_HORIZON_S = 240
"""In a shorter time, such a metric often has no point yet."""
_MOST_PAGES = 100
Minutes = Annotated[int, msgspec.Meta(le=100_000)]


class MonitoringSettings(GcpSettings, frozen=True, kw_only=True):
    api = "https://monitoring.googleapis.com"

    @property
    def horizon_s(self) -> int:
        """How far back to look for a point."""
        raise NotImplementedError

    @property
    def period_s(self) -> int:
        """The time before it that a point sums up."""
        return 0

    @property
    def fallback(self) -> float | None:
        """What no data counts as."""
        return None


class Question(NamedTuple):
    project: str
    params: Mapping[str, str] = {}
    """For `timeSeries.list`, without the interval."""
    mql: str = ""
    """Instead, for `timeSeries.query`."""


class _Value(msgspec.Struct, rename="camel"):
    int64_value: str | None = None
    double_value: float | None = None

    def number(self, no_number: Problem) -> float:
        if (number := self.int64_value or self.double_value) is None:
            raise TriggerError(no_number.message, key=no_number.field)
        return float(number)


class _Interval(msgspec.Struct, rename="camel"):
    end_time: Annotated[datetime, msgspec.Meta(tz=True)]

    def age_s(self) -> float:
        return max((datetime.now(UTC) - self.end_time).total_seconds(), 0)


class _Point(msgspec.Struct):
    interval: _Interval
    value: _Value


class _Row(msgspec.Struct, rename="camel"):
    time_interval: _Interval
    values: Annotated[tuple[_Value, ...], msgspec.Meta(min_length=1)]


class _Series(msgspec.Struct, rename="camel"):
    points: tuple[_Point, ...] = ()
    point_data: tuple[_Row, ...] = ()

    def newest(self) -> _Point | None:
        rows = (_Point(row.time_interval, row.values[0]) for row in self.point_data)
        return next(chain(self.points, rows), None)


class _Answer(msgspec.Struct, rename="camel"):
    """Of `timeSeries.list` or `timeSeries.query`. In both, the newest point comes first."""

    time_series: tuple[_Series, ...] = ()
    time_series_data: tuple[_Series, ...] = ()
    execution_errors: tuple[object, ...] = ()
    unreachable: tuple[str, ...] = ()
    partial_errors: tuple[object, ...] = ()
    next_page_token: str = ""


SettingsT = TypeVar("SettingsT", bound=MonitoringSettings)


class MonitoringTrigger(GcpTrigger[SettingsT]):
    scope = "https://www.googleapis.com/auth/monitoring.read"
    permission = "monitoring.timeSeries.list"
    min_interval_s = 15.0
    adds_series: ClassVar[bool] = False
    """Whether all the series that match count, and not only the first."""
    if_refused: ClassVar[str]
    if_no_data: ClassVar[str]
    if_no_number: ClassVar[Problem]

    @abstractmethod
    def question(self) -> Question: ...

    async def read(self) -> Reading:
        (count, stale_s), age_s = await self.quota.ask(self._fetch, every_s=self.min_interval_s)
        return self.settings.reading(count, stale_s=stale_s + age_s)

    async def _fetch(self) -> tuple[float, float]:
        """The newest value, and its age."""
        settings = self.settings
        if points := await self._points():
            count = sum(point.value.number(self.if_no_number) for point in points)
            return count, max(point.interval.age_s() for point in points) + settings.period_s
        if settings.fallback is None:
            raise TriggerError(f"no data in the last {settings.horizon_s} s; {self.if_no_data}")
        return settings.fallback, _STALE_S

    async def _points(self) -> list[_Point]:
        """The newest of each series that counts."""
        now = datetime.now(UTC)
        page: dict[str, str] = {}
        points: list[_Point] = []
        for _ in range(_MOST_PAGES):
            answer = await self._ask(now, page)
            if answer.execution_errors or answer.partial_errors or answer.unreachable:
                raise TriggerError("Cloud Monitoring could answer only in part")
            points += filter(
                None, map(_Series.newest, answer.time_series + answer.time_series_data)
            )
            if points and not self.adds_series:
                return points[:1]
            if not answer.next_page_token:
                return points
            page["pageToken"] = answer.next_page_token
        raise TriggerError(f"the answer has over {_MOST_PAGES} pages; ask for less")

    async def _ask(self, now: datetime, page: dict[str, str]) -> _Answer:
        project, params, mql = self.question()
        path = f"/v3/projects/{project}/timeSeries"
        if mql:
            reply = await self.call(f"{path}:query", {}, {"query": mql} | page)
        else:
            start = now - timedelta(seconds=self.settings.horizon_s)
            interval = {
                "interval.startTime": f"{start:%FT%TZ}",
                "interval.endTime": f"{now:%FT%TZ}",
            }
            reply = await self.call(path, {**params, **interval, **page})
        if reply.status in (400, 404):
            cause = f"Cloud Monitoring cannot read the metric; {self.if_refused}"
            raise TriggerError(cause, setup=True)
        return await self.context.parse(reply.check().json, _Answer)
