import asyncio
import random
from datetime import datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from jobtide.scalers import cron
from tests.support.waiting import aeventually

OFFICE = {"start": "0 9 * * 1-5", "end": "0 17 * * ?", "timezone": "Europe/Paris"}
NIGHT = {"start": "30 2 * * *", "end": "0 4 * * *"}
SKIPPED = {"start": "0 2 * * *", "end": "30 2 * * *", "timezone": "America/New_York"}
HOURLY = {"start": "0 * * * *", "end": "30 * * * *"}
MINUTE = timedelta(minutes=1)


@pytest.fixture
def open_at(triggers, monkeypatch):
    def open_cron(when, more, **options):
        now = datetime.fromisoformat(when).timestamp()
        monkeypatch.setattr(cron, "time", SimpleNamespace(time=lambda: now))
        return triggers.open("cron", OFFICE | {"desiredReplicas": 3} | more, **options)

    return open_cron


@pytest.mark.parametrize(
    ("when", "more", "want"),
    [
        pytest.param("2025-01-06T08:59:59+01:00", {}, 0, id="before the start"),
        pytest.param("2025-01-06T09:00:00+01:00", {}, 3, id="at the start"),
        pytest.param("2025-01-06T17:00:00+01:00", {}, 0, id="at the end"),
        pytest.param("2025-07-07T07:30:00Z", {}, 3, id="summer time"),
        pytest.param("2025-01-04T12:00Z", {"end": "0 17 * * MON-FRI"}, 0, id="a weekend"),
        pytest.param("2025-01-06T23:00Z", {"start": "0 22 * * *"}, 3, id="over midnight"),
        pytest.param("2025-03-30T03:15+02:00", NIGHT, 3, id="a start that the clock skips"),
        pytest.param("2025-10-26T02:15+01:00", NIGHT, 3, id="an hour that the clock repeats"),
        pytest.param("2026-03-07T12:00-05:00", SKIPPED, 0, id="the day before a skipped window"),
        pytest.param("2026-03-08T03:00-04:00", SKIPPED, 0, id="just after a skipped window"),
        pytest.param("2026-03-09T02:00-04:00", SKIPPED, 3, id="the day after a skipped window"),
        pytest.param("2025-10-26T02:15+01:00", HOURLY, 3, id="an hourly window comes again"),
        pytest.param(
            "2025-01-06T12:00Z",
            {"start": "0 9 */2 * 1", "end": "0 17 */2 * 1"},
            3,
            id="a stepped day or a weekday",
        ),
    ],
)
async def test_the_window_holds_a_level(open_at, when, more, want):
    reading = await open_at(when, more).read()
    assert (reading.count, reading.active, reading.level) == (want, bool(want), True)


def open_minutes(start, end, zone, first, count):
    """Follows a clock minute by minute. A schedule is an hour, or None for each, and a minute."""

    def matches(schedule, wall):
        return schedule[0] in (None, wall.hour) and schedule[1] == wall.minute

    is_open, latest = False, datetime.fromtimestamp(first, zone).replace(tzinfo=None)
    for at in range(first, first + count * 60, 60):
        wall = datetime.fromtimestamp(at, zone).replace(tzinfo=None)
        if start[0] is None and wall <= latest:
            latest = wall - 60 * MINUTE
        while latest < wall:
            latest += MINUTE
            is_open = matches(start, latest) or (is_open and not matches(end, latest))
        yield at, is_open


@pytest.mark.parametrize(
    ("name", "shift"),
    [
        ("America/New_York", "2026-03-08T07:00Z"),
        ("America/New_York", "2026-11-01T06:00Z"),
        pytest.param("Australia/Lord_Howe", "2025-10-04T15:30Z", id="half an hour forward"),
        pytest.param("Australia/Lord_Howe", "2025-04-05T15:00Z", id="half an hour back"),
        pytest.param("America/Santiago", "2024-09-08T04:00Z", id="forward from midnight"),
        pytest.param("America/Santiago", "2024-04-07T03:00Z", id="back from midnight"),
        pytest.param("America/Havana", "2024-11-03T05:00Z", id="back to midnight"),
        pytest.param("Antarctica/Troll", "2025-03-30T01:00Z", id="two hours forward"),
        pytest.param("Antarctica/Troll", "2025-10-26T01:00Z", id="two hours back"),
        pytest.param("Pacific/Apia", "2011-12-30T10:00Z", id="a day forward"),
    ],
)
def test_a_window_follows_the_wall_clock_through_a_shift(name, shift):
    zone, at = ZoneInfo(name), int(datetime.fromisoformat(shift).timestamp())
    before, after = (datetime.fromtimestamp(at + step, zone) for step in (-1, 0))
    assert before.utcoffset() != after.utcoffset()
    chance = random.Random(shift)
    for case in range(16):
        hours = [(before.hour + step) % 24 for step in (-1, 0, 1, 2)] if case % 4 else [None]
        times = [(hour, minute) for hour in hours for minute in (0, 15, 30, 59)]
        start, end = chance.sample(times, 2)
        texts = [f"{minute} {'*' if hour is None else hour} * * *" for hour, minute in (start, end)]
        settings = cron.CronSettings(
            start=texts[0], end=texts[1], timezone=name, desired_replicas=1
        )
        # The first day only brings the follower into step.
        minutes = list(open_minutes(start, end, zone, at - 50 * 3600, 76 * 60))[25 * 60 :]
        is_open, until = None, 0
        for now, want in minutes:
            if now >= until or chance.random() < (0.2 if abs(now - at) < 7200 else 0.01):
                is_open, until = settings.window(now + chance.choice((0, 59.5)))
                assert until >= now + 60
            assert is_open == want, (texts, datetime.fromtimestamp(now, zone).isoformat())


async def test_the_start_of_the_window_signals(open_at):
    signal = asyncio.Event()
    source = open_at("2025-01-06T08:59:59.95+01:00", {}, signal=signal.set)
    await source.read()
    await aeventually(signal.is_set)
    assert source.metric_name == "s0-cron-Europe-Paris-09xx1-5-017xxQm"


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("start", "@daily"),
        ("start", "0 0 9 * * *"),
        ("start", "0 0 30 2 *"),
        ("end", OFFICE["start"]),
        ("timezone", "Paris"),
        ("timezone", "../etc/passwd"),
        ("desiredReplicas", "0"),
    ],
)
async def test_a_wrong_setting_is_named(triggers, key, text):
    error = await triggers.error("cron", OFFICE | {"desiredReplicas": 1, key: text})
    assert str(error).startswith(f"spec.triggers[0].metadata.{key}: ")
