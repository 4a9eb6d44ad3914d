"""`jobtide demo` as its own process, and the check that it makes of its result."""

import hashlib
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
from jobtide.tools.demo.folder import Folder
from jobtide.tools.demo.scenario import Demo, Result

DEMO = [sys.executable, "-m", "jobtide", "demo"]


def leftovers(folder):
    """The files in a folder, and the processes that have anything to do with it."""
    processes = psutil.process_iter(["cmdline", "cwd"])
    return [*folder.iterdir(), *(p for p in processes if f"{folder}/" in str(p.info))]


def test_the_demo_turns_a_bad_deploy_back_and_does_each_file_once(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    result = subprocess.run(DEMO, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    story = [
        "v2 is deployed",
        *["v2 fails: ValueError: unsupported hash type sha265"] * 3,
        "turns v2 back to v1: container worker ended with exit code 1",
        "v3 proven",
        r"exactly once +40 of 40 \(\d+ by v1, \d+ by v3\)",
        "Jobs that failed +3 ",
        "Jobs killed +0\n",
    ]
    assert re.search(".*".join(story), result.stdout, re.DOTALL), result.stdout
    assert "\x1b" not in result.stdout
    assert leftovers(tmp_path) == []


def test_ctrl_c_in_a_terminal_leaves_nothing_behind(tmp_path):
    screen, terminal = pty.openpty()
    env = os.environ | {"TMPDIR": str(tmp_path), "TERM": "xterm", "COLUMNS": "80"}
    with subprocess.Popen(DEMO, env=env, stdout=terminal, stderr=terminal) as demo:
        os.close(terminal)
        shown = b""
        while b"file-04" not in shown:
            shown += os.read(screen, 65536)
        demo.send_signal(signal.SIGINT)
        while b"Interrupted" not in shown:
            shown += os.read(screen, 65536)
    os.close(screen)
    assert b"VERSION" in shown
    assert demo.returncode == 130
    assert leftovers(tmp_path) == []


async def test_the_demo_tells_of_no_turning_back_that_did_not_happen(tmp_path, monkeypatch):
    deploy, shown = Folder.deploy, []
    monkeypatch.setattr(Folder, "deploy", lambda self, version, _: deploy(self, version, "sha1"))
    monkeypatch.setattr("jobtide.tools.demo.folder._WORK_S", (0.01,))
    result = await Demo(tmp_path, shown.append).run()
    assert result.faults == ["v2 was not turned back"]
    assert not any("back" in step.text for step in shown[-1].steps)


def test_a_result_counts_only_if_its_checksum_is_right(tmp_path):
    folder = Folder(tmp_path)
    folder.add_files(3)
    checksum = hashlib.sha256((tmp_path / "inbox/file-01").read_bytes()).hexdigest()
    for name, text in {"01": f"sha256 {checksum}", "02": f"sha256 {checksum}", "03": ""}.items():
        (tmp_path / f"done/file-{name}").write_text(text)
    assert folder.right_results() == {"file-01"}


TWO_FILES = "started took:a ended:a started took:b ended:b"


@pytest.mark.parametrize(
    ("story", "is_right"),
    [
        pytest.param(TWO_FILES, True, id="right"),
        pytest.param("started took:a failed:a " * 3 + TWO_FILES, True, id="three are put back"),
        pytest.param("started took:a failed:a " * 4 + TWO_FILES, False, id="four fail"),
        pytest.param("started took:a ended:a started took:c ended:c", False, id="a wrong result"),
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
        summary=Summary(events, {"a", "b"}, files=2, maximum=1),
        jobs_created=2,
        seconds=1,
        faults=[],
    )
    assert print_summary(result) is is_right
