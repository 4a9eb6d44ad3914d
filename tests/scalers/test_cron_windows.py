"""The windows that `oncePerWindow` goes by."""

import asyncio
import itertools
import random
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from jobtide.scalers import cron
from tests.support.waiting import aeventually


def at(text):
    return datetime.fromisoformat(text).timestamp()


def settings(start, end, zone="Europe/Paris"):
    return cron.CronSettings(
        start=start, end=end, timezone=zone, desired_replicas=2, once_per_window=True
    )


def windows(start, end, since, count):
    """The next few to open, on the clock of Paris."""
    subject, found = settings(start, end), []
    _, now = subject.latest_window(at(since))
    for _ in range(count):
        window, now = subject.latest_window(now)
        opens, closes = (
            datetime.fromtimestamp(time, ZoneInfo(subject.timezone))
            for time in (window.opens_at, window.closes_at)
        )
        found.append(f"{opens:%a %H:%M%z} {closes:%H:%M%z}".replace("00 ", " ")[:-2])
    return found


WINTER, SPRING, AUTUMN = "2025-01-03T08:30+01:00", "2025-03-30T00:50+01:00", "2025-10-26T01:50+02"


@pytest.mark.parametrize(
    ("start", "end", "since", "want"),
    [
        pytest.param(
            "0 9 * * 1-5",
            "0 17 * * *",
            WINTER,
            ["Fri 09:00+01 17:00+01", "Mon 09:00+01 17:00+01"],
            id="an end with no start opens nothing",
        ),
        pytest.param(
            "0 9,13 * * *",
            "0 17 * * *",
            WINTER,
            ["Fri 09:00+01 13:00+01", "Fri 13:00+01 17:00+01"],
            id="a start closes the window before",
        ),
        pytest.param(
            "0 * * * *",
            "0 * * * *",
            WINTER,
            ["Fri 09:00+01 10:00+01", "Fri 10:00+01 11:00+01"],
            id="back to back",
        ),
        pytest.param(
            "30 2 * * *",
            "0 4 * * *",
            SPRING,
            ["Sun 03:00+02 04:00+02", "Mon 02:30+02 04:00+02"],
            id="a start that the clock skips",
        ),
        pytest.param(
            "10 2 * * *",
            "30 2 * * *",
            SPRING,
            ["Sun 03:00+02 03:20+02", "Mon 02:10+02 02:30+02"],
            id="a window that the clock skips is put off",
        ),
        pytest.param(
            "0 * * * *",
            "30 * * * *",
            SPRING,
            ["Sun 01:00+01 01:30+01", "Sun 03:00+02 03:30+02", "Sun 04:00+02 04:30+02"],
            id="an hourly window is not doubled by a gap",
        ),
        pytest.param(
            "10 2 * * *",
            "30 2 * * *",
            AUTUMN,
            ["Sun 02:10+02 02:30+02", "Mon 02:10+01 02:30+01"],
            id="a time that the clock repeats comes once",
        ),
        pytest.param(
            "0 * * * *",
            "30 * * * *",
            AUTUMN,
            ["Sun 02:00+02 02:30+02", "Sun 02:00+01 02:30+01", "Sun 03:00+01 03:30+01"],
            id="an hourly window comes again",
        ),
    ],
)
def test_each_start_opens_a_window(start, end, since, want):
    assert windows(start, end, since, len(want)) == want


@pytest.mark.parametrize(
    ("zone", "shift"),
    [
        ("America/New_York", "2026-03-08T07:00Z"),
        ("America/New_York", "2026-11-01T06:00Z"),
        ("Australia/Lord_Howe", "2025-10-04T15:30Z"),
        ("Australia/Lord_Howe", "2025-04-05T15:00Z"),
        ("America/Santiago", "2024-09-08T04:00Z"),
        ("America/Havana", "2024-11-03T05:00Z"),
        ("Antarctica/Troll", "2025-10-26T01:00Z"),
        ("Pacific/Apia", "2011-12-30T10:00Z"),
    ],
)
def test_around_a_shift_windows_never_overlap_and_look_the_same_at_any_moment(zone, shift):
    chance = random.Random(shift)
    hour = datetime.fromtimestamp(at(shift) - 1, ZoneInfo(zone)).hour
    for case in range(12):
        hours = [(hour + step) % 24 for step in (-1, 0, 1, 2)] if case % 3 else ["*", "*/2"]
        times = [f"{minute} {each} * * *" for each in hours for minute in (0, 15, 45)]
        subject = settings(*chance.choices(times, k=2), zone)
        found, now = [], at(shift) - 26 * 3600
        while now < at(shift) + 26 * 3600:
            window, following = subject.latest_window(now)
            assert window.opens_at <= now < following
            assert window.opens_at < window.closes_at <= following
            for moment in (window.opens_at, chance.uniform(now, following), following - 0.5):
                assert subject.latest_window(moment) == (window, following), subject
            found.append(window)
            now = following
        assert all(a.closes_at <= b.opens_at for a, b in itertools.pairwise(found))


@pytest.mark.parametrize(
    ("when", "count", "opened"),
    [
        pytest.param("2025-01-06T08:59:59.95Z", 0, "2025-01-05T09:00Z", id="before it opens"),
        pytest.param("2025-01-06T16:59:59.95Z", 3, "2025-01-06T09:00Z", id="before it closes"),
    ],
)
async def test_a_reading_gives_the_last_window_and_signals_a_change(
    triggers, monkeypatch, when, count, opened
):
    monkeypatch.setattr(cron, "time", SimpleNamespace(time=lambda: at(when)))
    metadata = {"start": "0 9 * * *", "end": "0 17 * * *", "timezone": "UTC", "desiredReplicas": 3}
    signal = asyncio.Event()
    source = triggers.open("cron", metadata | {"oncePerWindow": "true"}, signal=signal.set)
    reading = await source.read()
    assert (reading.count, reading.window.jobs, reading.window.opens_at) == (count, 3, at(opened))
    await aeventually(signal.is_set)
    assert (await triggers.open("cron", metadata).read()).window is None


async def test_the_end_may_be_the_start_and_a_bad_value_is_named(triggers):
    hourly = {"start": "0 * * * *", "end": "0 * * * *", "timezone": "UTC", "desiredReplicas": 1}
    assert (await triggers.open("cron", hourly | {"oncePerWindow": "true"}).read()).active
    error = await triggers.error("cron", hourly | {"end": "5 * * * *", "oncePerWindow": "yes"})
    assert str(error).startswith("spec.triggers[0].metadata.oncePerWindow: ")
