import asyncio
import os
import pty
import re
import signal
import subprocess
import sys
import termios

import pytest
from msgspec.structs import replace

from jobtide.cli.top_view import TopTable, sparkline
from jobtide.scaledjob.explanation.live import summarize
from tests.support.manifests import scaled_job
from tests.support.waiting import eventually
from tests.tools.explain.reports import job, listed, report

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
LONG_NAMES = {
    "namespace": "media-processing-production",
    "name": "transcode-high-resolution-video-eu",
}


def named(name, *readings, **fields):
    return report(*readings, manifest=scaled_job(name=name), **fields)


@pytest.mark.parametrize(
    ("values", "want"),
    [
        ([0, 0], "▁▁"),
        ([0, 1, 500, 1000], "▁▂▅█"),
        ([3, None, 3], "█·█"),
        ([None], "·"),
        ([-1, 1], "▁█"),
    ],
)
def test_a_sparkline_tells_none_from_few_from_unknown(values, want):
    assert sparkline(values) == want


async def test_in_a_pipe_the_table_is_plain_and_printed_once(serve):
    operator = await serve(named("b", listed(12), jobs=[job()]), named("a", "down"))
    assert (await operator.run("top")).stdout.splitlines() == [
        "NAME  STATE         BACKLOG  STARTING  RUNNING  TERMINATING  MAX  WHY",
        "a     TriggerError        ?         0        0            0  100  trigger s0-redis: down",
        "b     Active             12         0        1            0  100",
    ]


@pytest.mark.parametrize(("order", "want"), [("name", "abc"), ("backlog", "bca"), ("jobs", "cab")])
async def test_rows_can_be_sorted(serve, order, want):
    reports = named("c", listed(1), jobs=[job()]), named("b", listed(5)), named("a", listed(0))
    rows = (await (await serve(*reports)).run("top", "--sort-by", order)).stdout.splitlines()[1:]
    assert "".join(row[0] for row in rows) == want


def screen(width, height=24, *, namespace="", name="thumbnails"):
    """One ScaledJob that works and one that fails. With a namespace, as under -A."""
    working = summarize(named(name, listed(12), jobs=[job()]))
    failing = summarize(named("mailer", "connection refused by redis:6379"))
    items = [replace(item, namespace=namespace) for item in (working, failing)]
    table = TopTable("name", with_namespaces=bool(namespace))
    table.record(items)
    return [line.plain for line in table.fitted(items, width, height)]


def test_eighty_columns_show_what_matters():
    assert screen(80) == [
        "NAME        STATE         BACKLOG  RUNNING  MAX  WHY",
        "mailer      TriggerError        ?        0  100  trigger s0-redis: connection r…",
        "thumbnails  Active             12        1  100",
    ]


def test_with_no_room_names_lose_their_middle_and_the_reason_goes_under_its_row():
    assert screen(60, **LONG_NAMES) == [
        "NAMESPACE    NAME        STATE         BACKLOG  RUNNING  MAX",
        "media…ction  mailer      TriggerError        ?        0  100",
        "  trigger s0-redis: connection refused by redis:6379",
        "media…ction  trans…o-eu  Active             12        1  100",
    ]


@pytest.mark.parametrize(
    ("width", "names", "titles"),
    [
        (160, {}, "NAME STATE TREND BACKLOG STARTING RUNNING TERMINATING MAX WHY"),
        (100, {}, "NAME STATE TREND BACKLOG STARTING RUNNING MAX WHY"),
        (90, {}, "NAME STATE BACKLOG STARTING RUNNING MAX WHY"),
        (60, {}, "NAME STATE BACKLOG STARTING RUNNING MAX"),
        (40, {}, "NAME STATE BACKLOG"),
        (160, LONG_NAMES, "NAMESPACE NAME STATE TREND BACKLOG STARTING RUNNING MAX WHY"),
        (100, LONG_NAMES, "NAMESPACE NAME STATE BACKLOG RUNNING MAX"),
        (80, LONG_NAMES, "NAMESPACE NAME STATE BACKLOG RUNNING MAX"),
        (50, LONG_NAMES, "NAME STATE BACKLOG RUNNING MAX"),
    ],
)
def test_a_narrower_screen_drops_whole_columns_in_order(width, names, titles):
    assert screen(width, **names)[0].split() == titles.split()


@pytest.mark.parametrize("names", [{}, LONG_NAMES])
def test_no_width_clips_a_title_or_hides_the_reason(names):
    titles = set(screen(300, **names)[0].split())
    for width in range(20, 200):
        header, *rows = lines = screen(width, **names)
        assert set(header.split()) <= titles
        assert max(map(len, lines)) <= width
        assert any("trigger s0-redis" in row for row in rows)


def test_a_reason_under_its_row_counts_against_the_height():
    assert len(screen(60, 4)) == 4
    assert [line.split()[0] for line in screen(60, 3)] == ["NAME", "and"]


def test_a_short_screen_keeps_the_broken_and_the_busy():
    reports = [named(f"idle-{n}", listed(0)) for n in range(5)]
    reports += [named("y", listed(9)), named("z", "refused")]
    lines = TopTable("name", with_namespaces=False).fitted(list(map(summarize, reports)), 80, 4)
    assert [line.plain.split()[0] for line in lines] == ["NAME", "y", "z", "and"]
    assert lines[-1].plain.startswith("and 5 more")


@pytest.mark.parametrize(("no_color", "leave"), [("", "q"), ("1", signal.SIGINT)])
async def test_a_terminal_follows_the_backlog_outlasts_an_outage_and_is_restored(
    serve, no_color, leave
):
    operator = await serve(named("work", listed(0)))
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (24, 100))
    modes, screen = termios.tcgetattr(theirs), bytearray()
    asyncio.get_running_loop().add_reader(ours, lambda: screen.extend(os.read(ours, 65536)))
    top = subprocess.Popen(
        [sys.executable, "-m", "jobtide", "top", "-A", "--interval", "0.2"],
        env=os.environ
        # pytest's workers set COLUMNS, which would outrank the terminal's own width.
        | {"COLUMNS": "", "JOBTIDE_OPERATOR_URL": operator.url}
        | {"TERM": "xterm", "NO_COLOR": no_color},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    )

    async def shows(text):
        await asyncio.to_thread(eventually, lambda: text.encode() in screen)

    try:
        await shows("▁▁")
        operator.held[:] = [named("work", listed(8))]
        await shows("▁█")
        operator.leading = False
        await shows("█·")
        operator.leading = True
        await shows("·█")
        os.write(ours, b"q") if leave == "q" else top.send_signal(leave)
        assert await asyncio.to_thread(top.wait, 60) == 0
        await shows("\x1b[?1049l")
        assert termios.tcgetattr(theirs) == modes
        assert bool(COLOUR.search(screen.decode())) != bool(no_color)
    finally:
        top.kill()
        top.wait()
        asyncio.get_running_loop().remove_reader(ours)
        os.close(ours)
        os.close(theirs)
