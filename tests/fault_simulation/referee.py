"""Judge promises 1 and 2 after every write, from what is stored and not from what jobtide thinks.

An excess that one of the documented limits accounts for is counted in `limits`. Each limit excuses
only the very Jobs that it describes.
"""

import collections
from dataclasses import dataclass
from datetime import datetime

import yaml

from jobtide.api.groups import GENERATION_ANNOTATION, OPTIONS_ANNOTATION, SPARED_ANNOTATION
from tests.fault_simulation.store import (
    image_of,
    is_deleting,
    is_finished,
    is_live,
    job_uid_of,
    name_of,
    owner_of,
    uid_of,
)
from tests.fault_simulation.virtual_time import clock, elapsed

REUSED = "a deleted Job's name was used again by a writer that had not seen it"
SKIPPED = "an operator's first look fell between two of another's creates"
FORMER = "a Job of a deleted namesake had not been seen yet"
STARTED = "a stuck Job's pod started between the last read and the deletion"
UNDONE = "the annotation or the flag asked for gradual and was changed back, and no Job recorded it"

_DEAD_NODE_S = 300
# The shortest startDeadline in a scenario, less the rounding of a creation time.
_STUCK_S = 9


@dataclass
class Record:
    name: str
    uid: str
    owner: str
    generation: int
    image: str
    sender: object
    sent_at: float
    stored_at: float
    unseen_by_heirs: bool

    @property
    def number(self):
        return int(self.name.rpartition("-")[2])


@dataclass
class Deploy:
    """An edit that brought another template, which the server would accept."""

    owner: str
    generation: int
    image: str
    immediate: bool
    at: float


class Referee:
    """For a world with one ScaledJob at a time."""

    def __init__(self, world):
        self._world, self._store = world, world.store
        self.breaches = []
        self.limits = collections.Counter()
        self.jobs = {}
        self._holders = set()
        self._deleted_at = {}
        self._maximums = {}
        self._allowed = collections.defaultdict(int)
        """The highest maximum under which each name was sent. A lower one kills nothing."""
        self._deploys = []
        self._standing = set()
        """The generations at which something other than the annotation asked for `immediate`."""
        self._image = self._flag = None
        self._lives = {}
        self._overlapping = set()
        self._store.listeners.append(self._changed)
        world.controllers.on_delete = self._deleting

    def watch(self, operator):
        link = operator.link
        link.on_send = self._sent
        self._flag = operator.default_rollout
        for scaled_job in self._store.all("scaledjobs"):
            self._note_standing(scaled_job)
        if others := [other for other in self._lives if not other.closed or other.writing]:
            self._overlapping |= {link, *others}
        self._lives[link] = elapsed()

    def _sent(self, request):
        if request.action == "POST jobs":
            job = request.body
            maximum = self._maximums[owner_of(job), _generation(job)]
            self._allowed[name_of(job)] = max(self._allowed[name_of(job)], maximum)

    def _changed(self, kind, change, item):
        if kind == "scaledjobs":
            self._edited(change, item)
        elif (kind, change) == ("jobs", "ADDED"):
            self._stored(item)
        elif (kind, change) == ("jobs", "DELETED"):
            self._deleted_at[uid_of(item)] = elapsed()
        before, self._holders = self._holders, self._count_slots()
        for uid in self._holders - before:
            self._check_maximum(self.jobs[uid])

    def _edited(self, change, scaled_job):
        metadata, spec = scaled_job["metadata"], scaled_job["spec"]
        if change == "DELETED":
            links = [operator.link for operator in self._world.operators]
            for job in self.jobs.values():
                job.unseen_by_heirs |= any((job.name, job.uid) not in k.shown for k in links)
            return
        key = uid_of(scaled_job), metadata["generation"]
        self._maximums[key] = spec["maxReplicaCount"]
        self._note_standing(scaled_job)
        image = image_of(spec["jobTargetRef"]["template"]["spec"])
        if change != "ADDED" and image != self._image and image not in ("invalid", "privileged"):
            immediate = self._rollout(scaled_job) == "immediate"
            self._deploys.append(Deploy(*key, image, immediate, elapsed()))
        self._image = image

    def _rollout(self, scaled_job):
        rollout = scaled_job["spec"]["rollout"]
        named = _annotated(scaled_job) or rollout.get("strategy")
        if named or self._world.group != "keda.sh":
            return named or "gradual"
        return self._flag or ("immediate" if rollout.get("propagationPolicy") else "gradual")

    def _note_standing(self, scaled_job):
        if self._rollout(scaled_job) == "immediate" and not _annotated(scaled_job):
            self._standing.add((uid_of(scaled_job), scaled_job["metadata"]["generation"]))

    def _stored(self, job):
        request = self._world.server.serving
        self.jobs[uid_of(job)] = Record(
            name=name_of(job),
            uid=uid_of(job),
            owner=owner_of(job),
            generation=_generation(job),
            image=image_of(job["spec"]["template"]["spec"]),
            sender=request.sender,
            sent_at=request.sent_at,
            stored_at=elapsed(),
            unseen_by_heirs=owner_of(job) not in map(uid_of, self._store.all("scaledjobs")),
        )

    def _count_slots(self):
        jobs = self._store.all("jobs")
        unfinished = {uid_of(job) for job in jobs if not is_finished(job) and not is_deleting(job)}
        return unfinished | {job_uid_of(pod) for pod in self._store.all("pods") if _runs(pod)}

    def _check_maximum(self, new):
        holders = [job for uid, job in self.jobs.items() if uid in self._holders]
        # A create or a pod that lands late was allowed for by the Jobs that were sent after it.
        later = [
            job
            for job in holders
            if (job.number >= new.number if job.owner == new.owner else job.sent_at > new.sent_at)
        ]
        maximum = max(self._allowed[job.name] for job in later)
        if len(holders) <= maximum:
            return
        excuses = [excuse for job in holders if (excuse := self._excuse(job, new))]
        if new.unseen_by_heirs:
            self.limits[FORMER] += 1
        elif len(holders) - len(excuses) <= maximum:
            self.limits[excuses[-1]] += 1
        else:
            names = ", ".join(job.name for job in holders)
            self._breach(2, f"{new.name} makes {len(holders)} slots of {maximum}: {names}")

    def _excuse(self, job, new):
        if job.owner != new.owner and job.unseen_by_heirs:
            return FORMER
        for old in self.jobs.values():
            if old is job:
                break
            unseen = job.sender.shown.get((old.name, old.uid), elapsed()) >= job.sent_at
            if old.name == job.name and (unseen or job.sender in self._overlapping):
                recent = self._deleted_at[old.uid] >= self._lives[job.sender]
                if recent or job.sender in self._overlapping:
                    return REUSED
        for link in self._overlapping - {job.sender}:
            shown_at = link.shown.get((job.name, job.uid), elapsed())
            higher = [
                at
                for (_, uid), at in link.shown.items()
                if self.jobs[uid].owner == job.owner and self.jobs[uid].number > job.number
            ]
            if higher and any(min(higher) <= at < shown_at for at in link.listed_at):
                return SKIPPED
        return None

    def _deleting(self, stored):
        request, job = self._world.server.serving, self.jobs[uid_of(stored)]
        started_at = self._world.controllers.started_at.get(job.uid)
        if not request or is_finished(stored) or started_at is None:
            return
        live = [pod for pod in self._store.pods_of(stored) if is_live(pod)]
        if live and not any(map(_runs, live)):
            return  # Its node is dead.
        deploys = [deploy for deploy in self._deploys if _outdates(deploy, job, stored)]
        if any(deploy.immediate for deploy in deploys):
            return
        # The read comes two round trips before the deletion is sent, and either may be slow.
        reads = request.sender.pods_read_at
        earliest = max(request.sent_at - 60, job.stored_at + _STUCK_S)
        if any(earliest < at <= min(started_at, request.sent_at) for at in reads):
            self.limits[STARTED] += 1
        elif any(self._was_undone(deploy, stored) for deploy in deploys):
            self.limits[UNDONE] += 1
        else:
            self._breach(1, f"{job.name} was deleted while it ran, with no deploy to warrant it")

    def _was_undone(self, deploy, stored):
        """Whether an operator that listed later saw the same as after an immediate deploy."""
        around = {(deploy.owner, deploy.generation - 1), (deploy.owner, deploy.generation)}
        listed = any(at > deploy.at for link in self._lives for at in link.scaled_jobs_listed_at)
        spared = stored["metadata"]["annotations"].get(SPARED_ANNOTATION, "")
        return around <= self._standing and listed and not spared.endswith(f"/{deploy.generation}")

    def _breach(self, promise, what):
        self.breaches.append(f"promise {promise} at {elapsed():.3f} s: {what}")


def _outdates(deploy, job, stored):
    if deploy.owner != job.owner:
        # It was orphaned, and may have been adopted since.
        return owner_of(stored) in (None, deploy.owner)
    return deploy.generation > job.generation and deploy.image != job.image


def _annotated(scaled_job):
    options = scaled_job["metadata"].get("annotations", {}).get(OPTIONS_ANNOTATION)
    return options and yaml.safe_load(options)["rollout"]["strategy"]


def _generation(job):
    return int(job["metadata"]["annotations"][GENERATION_ANNOTATION])


def _runs(pod):
    deadline = pod["metadata"].get("deletionTimestamp")
    dead = deadline and datetime.fromisoformat(deadline).timestamp() + _DEAD_NODE_S <= clock()
    return is_live(pod) and not dead
