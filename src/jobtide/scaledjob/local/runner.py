"""Run the ScaledJobs in a set of files until told to stop."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import structlog

from jobtide.api.policy import Policy
from jobtide.api.ref import ref_of
from jobtide.api.status import NotReady
from jobtide.controller.context import ControllerContext
from jobtide.manifests.files import Document, ReadError
from jobtide.manifests.values import Manifest
from jobtide.runtime.failures import BackendError
from jobtide.runtime.tasks import Background
from jobtide.scaledjob.canary_status import canary_condition
from jobtide.scaledjob.controller import ScaledJobController
from jobtide.scaledjob.local.backend import LocalBackend, LocalJobs, Output
from jobtide.scaledjob.local.cluster import FileCluster
from jobtide.scaledjob.local.inquiries import answer
from jobtide.scaledjob.local.manifests import Manifests
from jobtide.scaledjob.local.pools import PooledBackend
from jobtide.scaledjob.local.state import RunLock, StateError, as_state_error
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.report import Report
from jobtide.triggers.trigger_set import opening

log = structlog.get_logger()

_DRAINING = NotReady("Draining", "the runner is stopping")
_REMOVED = NotReady("Removed", "it is no longer in the files")
_FAULTY_LIMITS = ("Backoff", "CreateRefused", "CreateUnconfirmed", "PoolUnavailable")


class Runner:
    def __init__(
        self,
        manifests: Manifests,
        root: Path,
        output: Output,
        output_is_behind: Callable[[], bool] = lambda: False,
        describe: Callable[[Report], bytes] | None = None,
    ) -> None:
        """`describe` words the answer to whoever asks about a ScaledJob through its folder."""
        self._manifests, self._root = manifests, root
        self._cluster = FileCluster()
        self._backend = LocalBackend(root, self._cluster, output, output_is_behind)
        self._pooled = PooledBackend(self._backend)
        self._locks: dict[tuple[str, str], RunLock] = {}
        self._applied: dict[str, Manifest] = {}
        """By uid. A ScaledJob that has left the files stays, so that its Jobs are followed."""
        self._present: set[str] = set()
        self._draining = False
        self._watching = Background()
        self._describe = describe
        self._answering: dict[str, Background] = {}

    @contextlib.asynccontextmanager
    async def running(self, policy: Policy) -> AsyncIterator[None]:
        """Leaving it ends no Job. Raises StateError."""
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._release)
            triggers = opening(self._cluster, policy, local=True)
            context = ControllerContext(open_trigger=await stack.enter_async_context(triggers))
            self._controller = ScaledJobController(self._pooled, context, pools=self._pooled.pools)
            stack.push_async_callback(self._controller.aclose)
            stack.push_async_callback(self._stop_answering)
            self._load()
            self._watching.start(self._watch)
            stack.push_async_callback(self._watching.aclose)
            yield

    def reports(self) -> list[Report]:
        return self._controller.reports()

    def in_use(self) -> list[Job] | None:
        """The Jobs that hold slots, or None while that is unknown."""
        found = [jobs.jobs() for jobs in self._backend.followed.values()]
        if None in found:
            return None
        return [job for jobs in found for job in jobs or () if job.holds_slot]

    def is_done(self) -> bool:
        """No Job runs, and all that they wrote has been passed on."""
        followed = self._backend.followed.values()
        return self.in_use() == [] and not any(jobs.has_output for jobs in followed)

    def drain(self) -> None:
        """Start no more Jobs, and take no more saves."""
        if not self._draining:
            self._draining = True
            self._watching.cancel()
            self._apply()

    async def terminate(self) -> None:
        """Drain, and end every Job, each with its grace period."""
        self.drain()
        for jobs in self._backend.followed.values():
            for job in jobs.jobs() or ():
                if job.unfinished:
                    try:
                        await jobs.delete(job)
                    except BackendError as error:
                        log.error("cannot end a Job", job=job.name, error=str(error))

    def faults_once_idle(self) -> list[str] | None:
        """None while a Job runs or more may follow. After that, what went wrong, if anything."""
        if not self.is_done():
            return None
        faults = ["the files have errors"] if self._manifests.has_errors else []
        for uid in self._present:
            ref, jobs = ref_of(self._applied[uid]), self._backend.followed[uid]
            report = self._controller.report(ref)
            if report is None or (fault := _why_idle(report, jobs)) is None:
                return None
            failed = jobs.failures and f"{jobs.failures} of its Jobs failed"
            texts = (fault, failed, _failed_canaries(report))
            faults += [f"ScaledJob {ref}: {text}" for text in texts if text]
        return faults

    async def _watch(self) -> None:
        while True:
            await self._manifests.saved()
            # A save with an error may have held an edit that the controller was never shown.
            watched = not self._manifests.has_errors
            try:
                await asyncio.to_thread(self._manifests.read)
                self._load(watched=watched)
                if self._manifests.has_errors:
                    log.warning("each object with an error keeps its last good version")
            except (ReadError, StateError) as error:
                log.warning("the save is not applied; all goes on as before", error=str(error))
            except Exception:  # A fault in one save must not leave the later ones unnoticed.
                log.exception("the save is not applied")

    def _load(self, *, watched: bool = False) -> None:
        with as_state_error(self._root):
            stamped = [self._lock(d).stamp(d) for d in self._manifests.scaled_jobs]
        self._cluster.load(self._manifests.documents)
        self._pooled.load(self._manifests.documents)
        current = {manifest["metadata"]["uid"]: manifest for manifest in stamped}
        for uid in self._present - current.keys():
            name = str(ref_of(self._applied[uid]))
            log.warning("gone from the files; its running Jobs may finish", scaledjob=name)
        for uid, manifest in current.items():
            ref, old = ref_of(manifest), self._applied.get(uid)
            if old and ref_of(old) != ref:
                self._controller.remove(ref_of(old))
            if old != manifest or uid not in self._present:
                generation, state = manifest["metadata"]["generation"], str(self._root / uid)
                first = {} if old else {"state": state}
                log.info("applied", scaledjob=str(ref), generation=generation, **first)
        self._applied |= current
        self._present = set(current)
        self._apply(watched=watched)
        for uid in current.keys() - self._answering.keys() if self._describe else ():
            self._answering[uid] = Background()
            reply = functools.partial(self._description, uid)
            self._answering[uid].start(functools.partial(answer, self._root / uid, reply))

    def _description(self, uid: str) -> bytes:
        report = self._controller.report(ref_of(self._applied[uid]))
        return self._describe(report) if report and self._describe else b""

    async def _stop_answering(self) -> None:
        for answering in self._answering.values():
            await answering.aclose()

    def _apply(self, *, watched: bool = False) -> None:
        for uid, manifest in self._applied.items():
            hold = _DRAINING if self._draining else None if uid in self._present else _REMOVED
            self._controller.apply(manifest, hold=hold, watched=watched)

    def _lock(self, document: Document) -> RunLock:
        key = (document.namespace or "default", document.name)
        if key not in self._locks:
            self._locks[key] = RunLock(self._root, document)
        return self._locks[key]

    def _release(self) -> None:
        for lock in self._locks.values():
            lock.release()


def _why_idle(report: Report, jobs: LocalJobs) -> str | None:
    """For a ScaledJob with no Job running: None if one may follow, else its fault or nothing."""
    plan, limit = report.plan, report.limit
    not_ready = report.not_ready.message if report.not_ready else ""
    # The proven template goes on with the work while the new one cannot run.
    if report.paused or (not_ready and not plan.canary):
        return not_ready
    # A worker's last act may have been to queue more work.
    if min([report.at, *(t.read_at or 0 for t in report.triggers)]) <= jobs.last_end_at:
        return None
    if limit and limit.reason in _FAULTY_LIMITS:
        return limit.message
    if plan.active:
        return None
    errors = (f"trigger {t.name}: {t.error}" for t in report.triggers if t.error)
    return not_ready or "; ".join(errors)


def _failed_canaries(report: Report) -> str:
    """Whichever runner saw them fail, the template in the files has not done the work."""
    canary = report.plan.canary
    condition = canary_condition(report) if canary and canary.failures else None
    return condition[2] if condition else ""
