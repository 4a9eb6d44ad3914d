"""Load a ScaledJob's record once, and store each new one before anything is done on it."""

from __future__ import annotations

import math

import msgspec

from jobtide.api.ref import Ref
from jobtide.api.status import NotReady
from jobtide.runtime.failures import BackendError, FailureLog
from jobtide.runtime.retry import Retry
from jobtide.scaledjob.backend import JobSet
from jobtide.scaledjob.planner.record import EMPTY, Record


class RecordKeeper:
    __slots__ = ("_dry_run", "_failures", "_job_set", "_ref", "_retry", "not_ready", "record")

    def __init__(self, ref: Ref, job_set: JobSet, *, dry_run: bool) -> None:
        """A `dry_run` keeps new records to itself, and may lack the right to read the old one."""
        self._ref, self._job_set, self._dry_run = ref, job_set, dry_run
        self._retry = Retry()
        self._failures = FailureLog("cannot keep the record", "scaledjob")
        self.record: Record | None = None
        """What is stored. None while that is not known."""
        self.not_ready: NotReady | None = None

    @property
    def due_at(self) -> float:
        return self._retry.at if self.record is None else math.inf

    async def load(self) -> None:
        if self.record is not None or not self._retry.due:
            return
        try:
            data = await self._job_set.load_record()
            self.record = msgspec.json.decode(data, type=Record) if data else EMPTY
            self.not_ready = None
        except (BackendError, msgspec.DecodeError) as error:
            self._failed("read", error)

    async def save(self, record: Record) -> bool:
        """After a failure it is read again, since the write may have landed or met another."""
        try:
            if not self._dry_run:
                await self._job_set.save_record(msgspec.json.encode(record))
        except BackendError as error:
            self._failed("stored", error)
            return False
        self.record = record
        self._retry.reset()
        self._failures.worked(str(self._ref))
        return True

    def _failed(self, verb: str, error: Exception) -> None:
        if self._dry_run:
            self.record = EMPTY
            return
        self._failures.failed(str(self._ref), error)
        self._retry.failed()
        message = f"no Job is created until the ScaledJob's record can be {verb}: {error}"
        self.record, self.not_ready = None, NotReady("RecordUnavailable", message, certain=False)
