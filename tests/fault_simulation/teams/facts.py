"""What the referee knows of each Job and of the faults, and the findings that its rules share."""

import collections
import math
from dataclasses import dataclass

from tests.fault_simulation.store import is_live, job_uid_of, uid_of
from tests.fault_simulation.virtual_time import elapsed

LATE = "a create was stored after its sender had stopped leading"
REUSED = "a create landed after the Job of that name had come and gone"

# After a fault, a request can be on its way for this long, and a silent watch for less.
_AFTERMATH_S = 60
# From an edit to the last request that goes by what came before it, when nothing is wrong.
_NOTICE_S = 1


@dataclass(eq=False)
class Job:
    name: str
    uid: str
    team: object
    image: str
    life: object
    stored_at: float
    sent_at: float
    """When its name was first sent in that term."""
    sender: object = None
    """An operator's link, or None if it was started by hand."""
    term: object = None
    wish: object = None
    """What its sender knew to be asked for."""
    stray: str = ""
    """The documented limit by which no operator may have counted it."""
    is_canary: bool = False
    ended_by: str = ""
    """`operator` or `person`, if it was deleted unfinished."""
    ended_at: float = math.inf


class Facts:
    def __init__(self, world):
        self.world = world
        self.jobs = {}
        self.breaches, self.limits, self.counts = [], collections.Counter(), collections.Counter()
        self._troubles = []

    def disturbed(self, seconds):
        """For this long, an operator may not see the cluster as it is."""
        self._troubles.append((elapsed(), elapsed() + seconds + _AFTERMATH_S))

    def view_at(self, at):
        """The earliest time whose state an operator may still go by at this one."""
        for began, ended in reversed(self._troubles):
            if began <= at <= ended:
                at = began
        return at - _NOTICE_S

    def was_sound(self, since):
        return all(ended < since for _, ended in self._troubles)

    def unfinished(self, team):
        jobs = (self.jobs.get(uid_of(job)) for job in self.world.unfinished())
        return [job for job in jobs if job and job.team is team]

    def holders(self):
        """The Jobs that hold slots."""
        running = {job_uid_of(pod) for pod in self.world.store.all("pods") if is_live(pod)}
        return [self.jobs[uid] for uid in sorted(running | {*map(uid_of, self.world.unfinished())})]

    def breach(self, rule, what):
        self.breaches.append(f"{rule} at {elapsed():.3f} s: {what}")

    def check_count(self, rule, jobs, most, excuse=lambda job: job.stray):
        """Each limit excuses only the very Jobs that it describes."""
        if len(jobs) <= most:
            return
        excuses = list(filter(None, map(excuse, jobs)))
        if len(jobs) - len(excuses) <= most:
            self.limits[excuses[-1]] += 1
        else:
            self.breach(rule, f"{len(jobs)} of {most}: {', '.join(job.name for job in jobs)}")
