"""A Job that ends quickly and leaves its work behind is replaced at the next poll, not at once.

Its work may be out of reach, as all but the head of a FIFO group is. A level never falls at all.
Either way, replacing each Job as it ends would make far more Jobs than `default` does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import msgspec

from jobtide.api.scaledjob.model import Scaling
from jobtide.scaledjob.planner.arithmetic import total_jobs, waiting_jobs, whole
from jobtide.scaledjob.planner.decision import Limit
from jobtide.scaledjob.planner.slots import Occupancy
from jobtide.triggers.observation import Observation

# An arrival can hide a Job's work. Each rise of the count excuses this many ends, however large it
# is: with fewer, a stream of short Jobs waits for polls; with more, a FIFO queue wastes Jobs.
_EXCUSED = 3

NEXT_POLL = Limit(
    "NextPoll",
    "Jobs succeeded and seem to have left their work; they are replaced at the next poll",
)


class Refill(msgspec.Struct, frozen=True, gc=False):
    """Counted in Jobs, since the last poll."""

    withheld: float = 0
    excused: float = 0
    quick: bool = False
    """Some Job has succeeded within one `pollingInterval` of its creation."""
    total: float = math.inf
    """All the work at the last pass."""

    def after(
        self,
        scaling: Scaling,
        observations: Sequence[Observation],
        occupancy: Occupancy,
        *,
        unshown: float,
        wanted: int,
        now: float,
    ) -> Refill:
        """`unshown` are the Jobs just found to have ended with nothing to show."""
        total, jobs = sum([total_jobs(e) for e in observations]), occupancy.in_use.values()
        if any(e.level and e.has_work for e in observations):
            return Refill(min(self.withheld + len(occupancy.released), wanted))
        if not scaling.backoff:
            return Refill()
        young = now - scaling.polling_interval_s
        quick = self.quick or any(
            job.created_at > young
            and (job.outcome == "succeeded" or any(pod.phase == "Succeeded" for pod in job.pods))
            for job in (*jobs, *(job for job, _ in occupancy.released))
        )
        work = sum([total_jobs(e) if e.waiting is None else waiting_jobs(e) for e in observations])
        ended = max(unshown, 0) * quick
        withheld = min(self.withheld + ended, max(wanted, self.withheld), whole(work))
        # A take can be seen before its pod is, and then excuses that pod's end.
        excused = self.excused + max(-unshown, 0)
        excused += _EXCUSED if jobs and total > self.total else 0
        withheld, excused = max(withheld - excused, 0), max(excused - withheld, 0)
        # With no other Job to hold the queue, one more try costs little. Backoff limits those.
        return Refill(withheld if jobs or withheld > 1 else 0, excused, quick, total)
