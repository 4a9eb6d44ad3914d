"""See one Job through: start its workers, retry them, and end them on time.

Each Job has its own supervisor process, so limits hold and exit codes are kept with no runner.
It runs as a script on the standard library alone, which keeps it small and quick to start.
"""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import json
import math
import os
import select
import signal
import subprocess
import sys
import time
import weakref
from pathlib import Path
from typing import Any, TypedDict

# The files in a Job's folder that both the supervisor and the runner know.
STATUS = "status.json"
STOP = "stop"
PIDS = "pids"
OUTPUT = "output.log"
PIPE = "pipe"
# The words by which the runner knows why a Job failed.
NO_RETRIES = "allows no more retries"
PAST_DEADLINE = "it ran past activeDeadlineSeconds"

_TICK_S = 0.1
# As much as a pipe can hold, so that one read empties it.
_PIPE_BYTES = 2**20
_FIRST_RETRY_S = 1
_LONGEST_RETRY_S = 60


class Launch(TypedDict):
    """Sent through a pipe, because `argv` and `env` can hold secrets."""

    container: str
    argv: list[str]
    env: dict[str, str]
    cwd: str
    number_mark: str
    """Stands in `argv` and `env` for the worker's number, as `index_mark` does for its index."""
    index_mark: str
    parallelism: int
    completions: int | None
    backoff_limit: int
    deadline_s: float | None
    grace_s: float
    message_from_log: bool


def write_json(path: Path, value: Any, room: int = 1024) -> None:
    """In place and padded, so that a file that has its room can be written on a full disk.

    A reader in another process takes a shared `flock`. This raises OSError while one holds it.
    """
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        file.write(json.dumps(value).encode().ljust(max(room, os.fstat(file.fileno()).st_size)))


def signal_group(leader: int, number: int) -> bool:
    """False if no process is left in the group."""
    try:
        os.killpg(leader, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


class Relay:
    """Copies the workers' pipe to the log, so that a full disk fails none of their writes.

    The pipe has a name, so a runner can take over from a supervisor that was killed.
    """

    def __init__(self, folder: Path) -> None:
        self.lost_bytes = self._noted_bytes = 0
        self._folder = folder
        self._pipe = os.open(folder / PIPE, os.O_RDWR | os.O_NONBLOCK)
        self.close = weakref.finalize(self, os.close, self._pipe)

    def copy_for(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            if select.select((self._pipe,), (), (), left)[0]:
                self.copy()

    def copy(self) -> None:
        try:
            data = os.read(self._pipe, _PIPE_BYTES)
        except BlockingIOError:
            return
        with contextlib.suppress(OSError), (self._folder / OUTPUT).open("ab", buffering=0) as log:
            if gap := self.lost_bytes - self._noted_bytes:
                log.write(b"\n[jobtide: %d bytes of output could not be stored]\n" % gap)
                self._noted_bytes = self.lost_bytes
            data = data[log.write(data) :]
        self.lost_bytes += len(data)


class _Worker:
    def __init__(self, launch: Launch, number: int, index: int, pids: int, pipe: int) -> None:
        def filled(text: str) -> str:
            text = text.replace(launch["number_mark"], str(number))
            return text.replace(launch["index_mark"], str(index))

        self.number, self.index, self.started_at = number, index, time.time()
        self.kill_at = math.inf
        self.process = subprocess.Popen(
            [filled(word) for word in launch["argv"]],
            env={name: filled(value) for name, value in launch["env"].items()},
            cwd=launch["cwd"],
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
            # This lock lasts as long as the process, so it tells a worker from a reused pid.
            pass_fds=[pids],
            preexec_fn=lambda: fcntl.lockf(pids, fcntl.LOCK_SH, 1, os.getpid()),
        )

    @property
    def terminating(self) -> bool:
        return self.kill_at < math.inf

    def terminate(self, grace_s: float) -> None:
        if not self.terminating:
            self.kill_at = time.monotonic() + grace_s
            signal_group(self.process.pid, signal.SIGTERM)

    def poll(self) -> int | None:
        code, group = self.process.poll(), self.process.pid
        # As in a container, nothing outlives the first process. But a shell dies of SIGTERM at
        # once, and the program under it is owed its grace period.
        if time.monotonic() >= self.kill_at or (code is not None and not self.terminating):
            signal_group(group, signal.SIGKILL)
        elif code is not None and signal_group(group, 0):
            return None
        return code


class _Job:
    def __init__(self, folder: Path, launch: Launch) -> None:
        self._folder, self._launch = folder, launch
        self._pids = os.open(folder / PIDS, os.O_RDWR)
        self._relay = Relay(folder)
        # Open for reading too, so that a worker gets no SIGPIPE if this process is killed.
        self._pipe = os.open(folder / PIPE, os.O_RDWR)
        self._deadline = time.monotonic() + (launch["deadline_s"] or math.inf)
        self._workers: list[_Worker] = []
        self._numbers, self._indexes = itertools.count(1), itertools.count()
        self._to_retry: list[int] = []
        self._retry_at, self._retry_s = -math.inf, _FIRST_RETRY_S
        self._succeeded = self._failed = self._crashes = 0
        self._last_fault = ""
        self._last_crash: dict[str, Any] = {}
        self._output_from: dict[int, int] = {}
        """By a worker's number, how long the log was at its start."""
        self._ending: dict[str, Any] = {}
        self._saved: dict[str, Any] = {}
        self._leaving = False

    def run(self) -> None:
        # A signal meant for everything called jobtide must not end work. At shutdown the workers
        # get their own, and are then not retried.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "_leaving", True))
        while True:
            self._reap()
            self._relay.copy()
            self._ending = self._ending or self._judge()
            if self._ending:
                for worker in self._workers:
                    worker.terminate(self._launch["grace_s"])
            elif not self._leaving:
                self._start_workers()
            # An outcome that is not saved would pass for that of a supervisor that was killed.
            if self._save() and self._ending and not self._workers:
                return
            self._relay.copy_for(_TICK_S)

    def _reap(self) -> None:
        for worker in list(self._workers):
            if (code := worker.poll()) is None:
                continue
            self._workers.remove(worker)
            output_from = self._output_from.pop(worker.number)
            if code == 0:
                self._succeeded += 1
                self._crashes = 0
            elif worker.terminating:
                self._failed += 1
            else:
                fault = f"exit code {code}" if code > 0 else f"signal {-code}"
                self._fail(worker.number, worker.index, fault, time.time() - worker.started_at)
                self._last_crash["crash_output"] = (output_from, self._output_bytes())

    def _output_bytes(self) -> int:
        self._relay.copy()
        try:
            return (self._folder / OUTPUT).stat().st_size
        except OSError:
            return 0

    def _fail(self, number: int, index: int, fault: str, ran_s: float = 0) -> None:
        self._failed += 1
        self._crashes += 1
        container = self._launch["container"]
        crash = {"container": container, "how": fault, "at": time.time(), "ran_s": ran_s}
        self._last_crash = {"crash": crash, "crashed": number}
        self._last_fault = fault
        self._to_retry.append(index)
        self._retry_at = time.monotonic() + self._retry_s
        self._retry_s = min(self._retry_s * 2, _LONGEST_RETRY_S)

    def _judge(self) -> dict[str, Any]:
        """Empty while the Job is to go on."""
        limit = self._launch["backoff_limit"]
        if self._failed > limit:
            reason = f"{self._last_fault}, and backoffLimit {limit} {NO_RETRIES}"
        elif not self._workers and self._wanted() == 0:
            return {"outcome": "succeeded", "finished_at": time.time()}
        elif time.monotonic() >= self._deadline:
            reason = PAST_DEADLINE
        elif (self._folder / STOP).exists():
            return {"reason": "it was deleted"}
        elif self._leaving and not self._workers:
            reason = "its supervisor was told to end"
        else:
            return {}
        return {"outcome": "failed", "reason": reason, "finished_at": time.time()}

    def _wanted(self) -> float:
        """With no `completions`, one success means that the work is done."""
        if (completions := self._launch["completions"]) is None:
            return 0 if self._succeeded else math.inf
        return completions - self._succeeded

    def _start_workers(self) -> None:
        wanted = min(self._launch["parallelism"], self._wanted())
        while len(self._workers) < wanted and time.monotonic() >= self._retry_at:
            index = self._to_retry.pop(0) if self._to_retry else next(self._indexes)
            number, output_from = next(self._numbers), self._output_bytes()
            try:
                self._workers.append(_Worker(self._launch, number, index, self._pids, self._pipe))
                self._output_from[number] = output_from
            except OSError as error:
                self._fail(number, index, f"a command that did not start ({error.strerror})")

    def _save(self) -> bool:
        """False if the next tick must try again."""
        status = {
            **self._ending,
            **self._last_crash,
            "succeeded": self._succeeded,
            "failed": self._failed,
            "crashes": self._crashes,
            "leaving": self._leaving,
            "lost_bytes": self._relay.lost_bytes,
            "over": bool(self._ending) and not self._workers,
            "workers": [
                {
                    "number": worker.number,
                    "pid": worker.process.pid,
                    "started_at": worker.started_at,
                    "terminating": worker.terminating,
                }
                for worker in self._workers
            ],
        }
        if status != self._saved:
            try:
                write_json(self._folder / STATUS, status)
            except OSError as error:
                # A folder that someone has removed leaves nothing to wait for.
                return isinstance(error, FileNotFoundError)
            self._saved = status
        return True


if __name__ == "__main__":
    _Job(Path(sys.argv[1]), json.load(sys.stdin)).run()
