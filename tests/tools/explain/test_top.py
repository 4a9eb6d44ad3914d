import asyncio
import os
import pty
import re
import signal
import subprocess
import sys
import termios

import pytest

from jobtide.cli.top_view import Board, sparkline
from jobtide.scaledjob.explanation.live import summarize
from tests.support.manifests import scaled_job
from tests.support.waiting import eventually
from tests.tools.explain.reports import job, listed, report

COLOUR = re.compile(r"\x1b\[[0-9;]*m")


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


def test_a_short_screen_keeps_the_broken_and_the_busy():
    reports = [named(f"idle-{n}", listed(0)) for n in range(5)]
    reports += [named("y", listed(9)), named("z", "refused")]
    lines = Board("name", with_namespaces=False).fitted(list(map(summarize, reports)), 80, 4)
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
        | {"JOBTIDE_OPERATOR_URL": operator.url, "TERM": "xterm", "NO_COLOR": no_color},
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
