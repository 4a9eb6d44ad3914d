"""The Jobs and pods that carry one ScaledJob's name label."""

from __future__ import annotations

import sys
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from jobtide.scaledjob.kube.objects import JobObject
from jobtide.scaledjob.kube.pods import Candidates, PodObject, choose
from jobtide.scaledjob.kube.remote import remote_pods
from jobtide.scaledjob.planner.snapshot import Job, Pod


class Member(msgspec.Struct, kw_only=True, gc=False):
    """One Job, or what is left of it."""

    job: Job
    """With its pods."""
    known: bool = False
    """False if only its pods have been seen."""
    controller: str = ""
    owners: tuple[str, ...] = ()
    adopted_by: str = ""
    first_container: str = ""
    remote: bool = False
    """Its pods are stand-ins for those that run elsewhere."""
    deleted_at: float | None = None
    """When it was seen to be deleted. It lingers a moment, for its outcome and for unseen pods."""
    gone: bool = False
    """False while finalizers keep a deleted Job on the server."""


class Family:
    __slots__ = ("_candidates", "awaited", "listeners", "members", "name", "namespace", "worker")

    def __init__(self, namespace: str, name: str) -> None:
        self.namespace, self.name = namespace, name
        self.members: dict[str, Member] = {}
        self.listeners: list[Callable[[str], None]] = []
        """Called after each change, with the name of the Job if the Job itself was seen."""
        self.awaited: dict[str, bool] = {}
        """For each create in flight, whether the watch has shown that name meanwhile."""
        self.worker = ""
        """The ScaledJob's `envSourceContainerName`."""
        self._candidates: dict[str, Candidates] = {}
        """By uid, for the pods that have more than one container."""

    def set_worker(self, name: str) -> None:
        if name != self.worker:
            self.worker = name
            for member in self.members.values():
                self._choose_workers(member)
            self.notify()

    def put_job(self, found: JobObject, now: float, loop_time: float = 0) -> None:
        job, metadata = found.job(), found.metadata
        old = self.members.get(job.uid)
        if old:
            job = replace(job, pods=old.job.pods, disrupted=old.job.disrupted)
        remote = found.is_remote and (not old or old.remote or not old.job.pods)
        if remote:
            pods = remote_pods(found, job, job.pods, now if old else job.resumed_at)
            job = replace(job, pods=pods, suspended=not pods)
        deleted_at = None
        if job.deleted and old and old.known and old.job.deleted:
            job, deleted_at = replace(job, lingering=old.job.lingering), old.deleted_at
        elif job.deleted:
            job, deleted_at = replace(job, lingering=job.outcome is None), loop_time
        controller = metadata.controller
        member = Member(
            job=job,
            known=True,
            controller=sys.intern(controller.uid) if controller else "",
            owners=tuple(sys.intern(owner.uid) for owner in metadata.owner_references),
            adopted_by=metadata.annotations.adopted_by,
            first_container=found.first_container,
            remote=remote,
            deleted_at=deleted_at,
        )
        if old and old.first_container != member.first_container:
            self._choose_workers(member)
        if job.name in self.awaited:
            self.awaited[job.name] = True
        if member != old:
            self.members[job.uid] = member
            self.notify(job.name)

    def drop_job(self, uid: str, now: float) -> None:
        member = self.members[uid]
        if not member.job.deleted:
            member.job = replace(member.job, deleted=True, lingering=member.job.outcome is None)
        if member.remote:
            member.job = replace(member.job, pods=())
        member.gone = True
        if member.deleted_at is None:
            member.deleted_at = now
        self.notify()

    def forget_job(self, uid: str) -> None:
        """Only its pods, if any, now hold its slot."""
        member = self.members[uid]
        member.job = replace(member.job, lingering=False)
        member.known, member.deleted_at = not member.gone, None
        self._tidy(member)

    def pod(self, job_uid: str, uid: str) -> Pod | None:
        member = self.members.get(job_uid)
        return next((pod for pod in member.job.pods if pod.uid == uid), None) if member else None

    def put_pod(self, found: PodObject, job_uid: str, now: float) -> float:
        """Returns when to put it again, because time alone may have changed it."""
        uid = found.metadata.uid
        if job_uid not in self.members:
            remains = Job(name=found.job_identity[1], uid=job_uid, created_at=now, deleted=True)
            self.members[job_uid] = Member(job=remains)
        member = self.members[job_uid]
        old = member.job
        pods = {} if member.remote else {known.uid: known for known in old.pods}
        before = self._candidates.get(uid)
        if before is None and uid in pods:
            before = {found.first_container: pods[uid]}
        candidates, changes_at = found.judge(now, before)
        if len(candidates) > 1:
            self._candidates[uid] = candidates
        pod = choose(candidates, self.worker, member.first_container)
        disrupted = found.disrupted or pod.lost
        # The last pod to fail is what failed the Job.
        if not disrupted and pod.phase != "Failed":
            disrupted = old.disrupted
        member.job = replace(old, pods=tuple((pods | {pod.uid: pod}).values()), disrupted=disrupted)
        if member.remote:
            member.job, member.remote = replace(member.job, suspended=True), False
        if member.job != old:
            self.notify()
        return changes_at

    def drop_pod(self, job_uid: str, uid: str) -> None:
        member = self.members[job_uid]
        member.job = replace(member.job, pods=tuple(p for p in member.job.pods if p.uid != uid))
        self._candidates.pop(uid, None)
        self._tidy(member)

    def notify(self, seen: str = "") -> None:
        for listener in self.listeners:
            listener(seen)

    def _choose_workers(self, member: Member) -> None:
        names, candidates = (self.worker, member.first_container), self._candidates
        pods = (
            choose(candidates[p.uid], *names) if p.uid in candidates else p for p in member.job.pods
        )
        member.job = replace(member.job, pods=tuple(pods))

    def _tidy(self, member: Member) -> None:
        if not member.known and not member.job.pods:
            del self.members[member.job.uid]
        self.notify()
