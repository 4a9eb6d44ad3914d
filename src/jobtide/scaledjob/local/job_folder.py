"""One Job, kept as a folder from which any runner can take it up."""

from __future__ import annotations

import contextlib
import fcntl
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jobtide.api.groups import (
    ENDED_ANNOTATION,
    GENERATION_ANNOTATION,
    IMMEDIATE_ANNOTATION,
    REVISION_ANNOTATION,
    SILENT_ANNOTATION,
    SPARED_ANNOTATION,
)
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.local import supervisor
from jobtide.scaledjob.local.job_status import Status, Worker
from jobtide.scaledjob.local.supervisor import (
    OUTPUT,
    PIDS,
    PIPE,
    STATUS,
    STOP,
    Launch,
    Relay,
    signal_group,
    write_json,
)
from jobtide.scaledjob.planner.crashes import crash_loop, loop_ends_at
from jobtide.scaledjob.planner.jobs import Job, Stuck
from jobtide.scaledjob.template import expected

_RECORD = "job.json"
_LOCK = "lock"
# Room for a status. No machine runs as many workers as `parallelism` may name.
_STATUS_BYTES, _WORKER_BYTES, _MOST_WORKERS = 2048, 128, 10_000
# As much as the kubelet takes from a log for a termination message.
_MESSAGE_BYTES, _MESSAGE_LINES = 2048, 80


class _Record(msgspec.Struct, frozen=True):
    """What only the runner writes."""

    job: Job
    deadline_s: float | None
    grace_s: float
    message_from_log: bool = False


class JobFolder:
    """Every method may raise OSError."""

    def __init__(self, path: Path, *, passive: bool = False) -> None:
        """A `passive` one only looks, and leaves it to a runner to stand in for a supervisor."""
        self.path, self._passive = path, passive
        try:
            self._record = msgspec.json.decode((path / _RECORD).read_bytes(), type=_Record)
        except (FileNotFoundError, msgspec.DecodeError):
            # Whatever became of its record, its workers hold a slot.
            job = Job(name=path.name, uid=path.name, created_at=path.stat().st_mtime)
            self._record = _Record(job, None, 30)
        self._status = Status()
        self._deleted = (path / STOP).exists()
        self._unsupervised = False
        self._relay: Relay | None = None
        self._kill_at = math.inf
        self._stuck: Stuck | None = None
        self.refresh()

    @staticmethod
    def start(path: Path, job: Manifest, launch: Launch) -> None:
        """The folder appears whole and locked, with all the room that it needs, or not at all."""
        seen = _annotated(expected(job, time.time()), job["metadata"]["annotations"])
        seen = replace(seen, uid=str(uuid.uuid4()))
        record = _Record(seen, launch["deadline_s"], launch["grace_s"], launch["message_from_log"])
        draft = Path(tempfile.mkdtemp(prefix=".", dir=path.parent))
        try:
            write_json(draft / _RECORD, msgspec.to_builtins(record))
            room = _STATUS_BYTES + _WORKER_BYTES * min(launch["parallelism"], _MOST_WORKERS)
            write_json(draft / STATUS, {}, room)
            (draft / PIDS).touch(0o600)
            os.mkfifo(draft / PIPE, 0o600)
            with (draft / _LOCK).open("wb") as lock, (draft / OUTPUT).open("ab") as output:
                fcntl.flock(lock, fcntl.LOCK_EX)
                draft = draft.rename(path)
                process = subprocess.Popen(
                    [sys.executable, "-I", "-S", supervisor.__file__, path.absolute()],
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                )
        except OSError:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        # asyncio's own subprocesses are killed when their loop closes.
        order = json.dumps(launch).encode()
        threading.Thread(target=process.communicate, args=[order], daemon=True).start()

    @property
    def over(self) -> bool:
        """No process of the Job is left."""
        return self._status.over

    @property
    def reason(self) -> str:
        """Why it did not succeed."""
        return self._status.reason

    @property
    def lost_bytes(self) -> int:
        """Output that could not be stored."""
        return self._status.lost_bytes + (self._relay.lost_bytes if self._relay else 0)

    def termination_message(self) -> str:
        """Of `job.failed_run`. It may hold anything.

        Workers share this machine's files, so none has a `terminationMessagePath` of its own.
        """
        status, run = self._status, self.job.failed_run
        if run and run.exit_code is None:
            return status.crash.how if status.crash else status.reason
        start, end = status.crash_output
        if not self._record.message_from_log:
            return ""
        with contextlib.suppress(FileNotFoundError), (self.path / OUTPUT).open("rb") as log:
            start = log.seek(max(start, end - _MESSAGE_BYTES))
            lines = log.read(max(end - start, 0)).splitlines(keepends=True)
            return b"".join(lines[-_MESSAGE_LINES:]).decode(errors="replace")
        return ""

    def refresh(self) -> None:
        """Bring `job` up to date."""
        if not self.over:
            # The lock is tried first, because a supervisor writes its last status and then ends.
            supervised = self._is_supervised()
            with (
                contextlib.suppress(FileNotFoundError, BlockingIOError, msgspec.DecodeError),
                (self.path / STATUS).open("rb") as file,
            ):
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                self._status = msgspec.json.decode(file.read(), type=Status)
            if not supervised and not self.over:
                self._stand_in()
        status, job = self._status, self._record.job
        self._stuck = self._crash_loop()
        self.job: Job = replace(
            job,
            outcome=status.outcome,
            finished_at=status.finished_at,
            failure_reason=status.failure_reason,
            failed_run=status.failed_run(job),
            disrupted=self._unsupervised or (status.leaving and status.outcome == "failed"),
            deleted=self._deleted,
            lingering=self._deleted and not self.over,
            succeeded=status.succeeded,
            failed=status.failed,
            pods=status.pods(job, deleted=self._deleted),
            stuck=self._stuck,
        )

    def delete(self) -> None:
        """Have its workers ended. The folder stays until `remove`."""
        # Removing an ended Job must need no room, since that is how a full disk gets some.
        if not self.over:
            # A folder that someone has removed leaves nothing to mark.
            with contextlib.suppress(FileNotFoundError):
                (self.path / STOP).touch()
        self._deleted = True
        self.refresh()

    def annotate(self, values: Mapping[str, str | None]) -> None:
        record = replace(self._record, job=_annotated(self._record.job, values))
        write_json(self.path / _RECORD, msgspec.to_builtins(record))
        self._record = record
        self.refresh()

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _crash_loop(self) -> Stuck | None:
        status = self._status
        if status.crash is None or status.outcome or self._deleted:
            return None
        rounds = math.ceil(status.crashes / (self._record.job.parallelism or 1))
        running_since = min((worker.started_at for worker in status.workers), default=None)
        looping = time.time() < loop_ends_at(status.crash, rounds, running_since)
        return crash_loop(status.crash, self._stuck) if looping else None

    def _is_supervised(self) -> bool:
        try:
            with (self.path / _LOCK).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def _is_alive(self, worker: Worker) -> bool:
        try:
            with (self.path / PIDS).open("r+b") as pids:
                fcntl.lockf(pids, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, worker.pid)
        except (BlockingIOError, PermissionError):
            return True
        except FileNotFoundError:
            pass
        return False

    def _stand_in(self) -> None:
        """Count and end the workers of a supervisor that was killed, and keep their output."""
        self._unsupervised = True
        if not self._passive:
            with contextlib.suppress(FileNotFoundError):
                self._relay = self._relay or Relay(self.path)
        record, now = self._record, time.time()
        workers = tuple(filter(self._is_alive, self._status.workers))
        if self._relay:
            self._relay.copy()
            if not workers:
                self._relay.close()
        overdue = now >= record.job.created_at + (record.deadline_s or math.inf)
        if now >= self._kill_at or (self._kill_at == math.inf and (self._deleted or overdue)):
            for worker in () if self._passive else workers:
                signal_group(worker.pid, signal.SIGKILL if now >= self._kill_at else signal.SIGTERM)
            self._kill_at = min(self._kill_at, now + record.grace_s)
        self._status = replace(self._status, workers=workers)
        if not workers:
            reason = "its supervisor was killed, so the exit code is not known"
            self._status = replace(
                self._status, outcome="failed", reason=reason, finished_at=now, over=True
            )


def _annotated(job: Job, values: Mapping[str, str | None]) -> Job:
    """Keeps the annotations that the planner reads and may change."""
    return replace(
        job,
        revision=values.get(REVISION_ANNOTATION, job.revision) or "",
        generation=int(values.get(GENERATION_ANNOTATION, job.generation) or 0),
        spared_by=values.get(SPARED_ANNOTATION, job.spared_by) or "",
        ended_by=values.get(ENDED_ANNOTATION, job.ended_by) or "",
        immediate_at=values.get(IMMEDIATE_ANNOTATION, job.immediate_at) or "",
        silent=bool(values.get(SILENT_ANNOTATION, job.silent)),
    )
