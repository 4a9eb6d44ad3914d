"""A ScaledJob's record in its state folder."""

import os
import signal
import subprocess
import sys

import pytest

from jobtide.runtime.failures import BackendError
from jobtide.scaledjob.local.record_file import load_record, save_record

# The limit ends the process, or fails its write, after part of the new record.
CUT_SHORT = """
import pathlib, resource, signal, sys
from jobtide.scaledjob.local.record_file import save_record
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
save_record(pathlib.Path(sys.argv[1]), b'{"new": "%b"}' % (b"x" * 1000))
"""


@pytest.mark.parametrize(
    ("handling", "code"), [("SIG_DFL", -signal.SIGXFSZ), ("SIG_IGN", 1)], ids=["crash", "error"]
)
def test_a_save_that_is_cut_short_leaves_the_old_record(tmp_path, handling, code):
    save_record(tmp_path, b'{"old": 1}')
    command = [sys.executable, "-c", CUT_SHORT, tmp_path, handling]
    assert subprocess.run(command, capture_output=True).returncode == code
    assert b'{"new": "xxx' in (tmp_path / ".record.json").read_bytes()
    assert load_record(tmp_path) == b'{"old": 1}'
    save_record(tmp_path, b"{}")
    assert load_record(tmp_path) == b"{}"


def test_only_its_owner_can_read_it_and_no_earlier_one_is_left(tmp_path):
    before = os.umask(0)
    try:
        save_record(tmp_path, b'{"password": "hunter2"}')
        save_record(tmp_path, b"{}")
    finally:
        os.umask(before)
    files = list(tmp_path.iterdir())
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
    assert not any(b"hunter2" in file.read_bytes() for file in files)


@pytest.mark.parametrize("left", [b"", b'{"password": "hunter2', bytes(64), b'"\xff"'])
def test_a_damaged_one_is_named_and_not_quoted(tmp_path, left):
    (tmp_path / "record.json").write_bytes(left)
    with pytest.raises(BackendError) as raised:
        load_record(tmp_path)
    assert str(raised.value) == f"{tmp_path}/record.json is damaged; remove it to start afresh"
