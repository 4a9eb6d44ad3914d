"""`jobtide demo` as its own process, and the check that it makes of its result."""

import os
import pty
import re
import signal
import subprocess
import sys

import psutil
import pytest

from jobtide.cli.demo_view import print_summary
from jobtide.tools.demo.events import Event, Summary
from jobtide.tools.demo.scenario import Result

DEMO = [sys.executable, "-m", "jobtide", "demo"]


def leftovers(folder):
    """The files in a folder, and the processes that have anything to do with it."""
    processes = psutil.process_iter(["cmdline", "cwd"])
    return [*folder.iterdir(), *(p for p in processes if f"{folder}/" in str(p.info))]


def test_the_demo_does_each_file_once_with_both_templates(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    result = subprocess.run(DEMO, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    done = re.findall(r"(v\d) finished (clip-\d+)", result.stdout)
    assert sorted(file for _, file in done) == [f"clip-{n:02}" for n in range(1, 31)]
    assert {version for version, _ in done} == {"v1", "v2"}
    assert re.search(r"exactly once +30 of 30.*Jobs killed +0\n", result.stdout, re.DOTALL)
    assert "\x1b" not in result.stdout
    assert leftovers(tmp_path) == []


def test_ctrl_c_in_a_terminal_leaves_nothing_behind(tmp_path):
    screen, terminal = pty.openpty()
    env = os.environ | {"TMPDIR": str(tmp_path), "TERM": "xterm", "COLUMNS": "80"}
    with subprocess.Popen(DEMO, env=env, stdout=terminal, stderr=terminal) as demo:
        os.close(terminal)
        shown = b""
        while b"clip-06" not in shown:
            shown += os.read(screen, 65536)
        demo.send_signal(signal.SIGINT)
        while b"Interrupted" not in shown:
            shown += os.read(screen, 65536)
    os.close(screen)
    assert b"TEMPLATE" in shown
    assert demo.returncode == 130
    assert leftovers(tmp_path) == []


@pytest.mark.parametrize(
    ("story", "is_right"),
    [
        pytest.param("started took:a ended:a started took:b ended:b", True, id="right"),
        pytest.param("started took:a ended:a", False, id="a file is left"),
        pytest.param("started took:a ended:a started took:a ended:a", False, id="done twice"),
        pytest.param("started started took:a took:b ended:a ended:b", False, id="too many"),
        pytest.param("started took:a ended:a started took:b ended:b started", False, id="killed"),
    ],
)
def test_the_summary_passes_only_a_right_result(story, is_right):
    steps = [word.partition(":") for word in story.split()]
    events = [Event(kind, at, "job", "v1", file) for at, (kind, _, file) in enumerate(steps)]
    result = Result(
        summary=Summary(events, files=2, maximum=1), jobs_created=2, seconds=1, faults=[]
    )
    assert print_summary(result) is is_right
