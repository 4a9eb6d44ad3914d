"""Judge each removal of a busy pod, from what the cluster and the queue hold.

docs/reference/testing.md says what "in time" means. A removal that one of the documented limits
accounts for is counted in `limits`.
"""

import collections
import math
from dataclasses import dataclass

from tests.fault_simulation.scaledobjects.bounds import Specs
from tests.fault_simulation.scaledobjects.pods import BUSY, DRAINING, is_ready
from tests.fault_simulation.scaledobjects.server import HPA, PERSON
from tests.fault_simulation.scaledobjects.workloads import ROLLOUT
from tests.fault_simulation.store import image_of, name_of, uid_of
from tests.fault_simulation.virtual_time import elapsed

TOO_LATE = "a pod turned busy too late to be spared"
CROWDED = "a pod that turned busy too late was spared in place of another"
UNREADY = "a busy pod turned unready too late"
ROLLING = "a rollout began, or a pod turned busy in one, too late"
OVERDUE = "a pod had been busy for longer than busyTimeout"
UNREAD = "a count was set while the trigger that names holders was not read"
OUTLIVED = "a delayed scale-in was stored after its operator or its ScaledObject had stopped"
RIVALS = "two operators wrote at once, and one took off the other's marks"

NOTICE_S = 1
"""How long a pod has the draining label before it may be removed."""
UNDISTURBED_S = 5
"""What jobtide needs to mark a pod and steer an HPA, once it can know that the pod is busy."""
# Covers a request's deadline, a silent watch's, and the longest wait between retries.
_RECOVERY_S = 35
# With no HPA, only a pod that has been busy this long has marks that outlast a restart.
_MARKED_AFTER_S = 10


@dataclass
class _Pod:
    """Each time says since when, and is infinite while that is not so."""

    busy_at: float = math.inf
    first_busy_at: float = math.inf
    draining_at: float = math.inf
    unready_at: float = math.inf
    done_at: float | None = None
    """When it last stopped being busy."""
    had_notice: bool = False
    """It had been draining for NOTICE_S when it last turned busy."""


class Referee:
    def __init__(self, world):
        self._world = world
        self.breaches = []
        self.limits = collections.Counter()
        self.counts = collections.Counter()
        self.specs = Specs(world, self._breach, self.counts)
        self._pods = collections.defaultdict(_Pod)
        self._disturbances = []
        self._undrained_at = {}
        """When each operator last took a draining label off."""
        self._rolled_out_at, self._image = -math.inf, None
        self._unreadable_at = -math.inf
        world.store.listeners.append(self._changed)
        world.pods.on_fetch = self._note
        world.on_remove = self._removing

    def watch(self, operator):
        operator.link.on_send = self.specs.check_write
        self.disturbed(0)

    def disturbed(self, seconds, *, by_queue=False):
        """For that long, an operator may be unable to see or to write."""
        ends_at = elapsed() + seconds + _RECOVERY_S
        self._disturbances.append((elapsed(), ends_at))
        if by_queue:
            self._unreadable_at = max(self._unreadable_at, ends_at)

    def busy_pods(self):
        return [pod for pod in self._world.pods.live() if self._is_busy(pod)]

    def _is_busy(self, pod):
        return BUSY in pod["metadata"]["labels"] or name_of(pod) in self._world.queue.holders

    def _changed(self, kind, change, item):
        if kind == "pods":
            self._note(item)
        elif kind == self._world.kind and image_of(item["spec"]["template"]["spec"]) != self._image:
            self._rolled_out_at, self._image = elapsed(), image_of(item["spec"]["template"]["spec"])

    def _note(self, pod):
        known, is_draining = self._pods[uid_of(pod)], DRAINING in pod["metadata"]["labels"]
        if known.draining_at < math.inf and not is_draining:
            self._undrained_at[self._world.server.serving.sender] = elapsed()
        if known.busy_at == math.inf:
            known.had_notice = elapsed() >= known.draining_at + NOTICE_S
        elif not self._is_busy(pod):
            known.done_at = elapsed()
        known.busy_at = _since(known.busy_at, self._is_busy(pod))
        known.first_busy_at = min(known.first_busy_at, known.busy_at)
        known.draining_at = _since(known.draining_at, is_draining)
        known.unready_at = _since(known.unready_at, not is_ready(pod))

    def _removing(self, pod, cached, causes):
        if ROLLOUT in causes or any(cause.by == PERSON for cause in causes):
            return
        others = [each for each in self.busy_pods() if each is not pod]
        self.counts["pods removed by a scale-in"] += 1
        self.counts["of them beside a busy pod"] += bool(others)
        if not self._is_busy(pod):
            return
        excuses = (self._excuse(pod, cached, others, cause) for cause in causes)
        if not (excuse := next(filter(None, excuses), None)):
            self._breach(f"busy pod {name_of(pod)}, {self._pods[uid_of(pod)]}, went for {causes}")
        elif excuse != PERSON:
            self.limits[excuse] += 1

    def _excuse(self, pod, cached, others, scaling):
        known, spec = self._pods[uid_of(pod)], self.specs.behind(scaling)
        is_ordered = self._world.kind == "statefulsets"
        images = {image_of(each["spec"]) for each in self._world.pods.live()}
        is_rolling = not is_ordered and images != {self._image}
        is_unready = not is_ordered and not is_ready(cached)
        is_forced = is_ordered or is_rolling or is_unready or self._had_no_room(pod, scaling)
        late = [each for each in others if not self._is_in_time(self._pods[uid_of(each)], scaling)]

        def is_news(since):
            return not self._was_knowable(max(since, known.busy_at), scaling)

        excuses = {
            PERSON: is_forced and scaling.count >= spec.cap,
            OVERDUE: elapsed() >= known.first_busy_at + spec.busy_timeout_s,
            TOO_LATE: not self._is_in_time(known, scaling),
            UNREADY: is_unready and is_news(known.unready_at),
            ROLLING: is_rolling and is_news(self._rolled_out_at),
            CROWDED: not is_ordered and len(others) - len(late) < scaling.count <= len(others),
            UNREAD: self._was_unread(known, spec, scaling),
        }
        return next(filter(excuses.get, excuses), None) or self._undone_by_another(scaling)

    def _had_no_room(self, pod, scaling):
        """Whether the count was filled by other pods that were busy, as far as could be known."""

        def seemed_busy(known):
            is_news = known.done_at and not self._was_knowable(known.done_at, scaling)
            return known.busy_at < math.inf or bool(is_news)

        others = (self._pods[uid_of(each)] for each in self._world.pods.live() if each is not pod)
        return sum(map(seemed_busy, others)) >= scaling.count

    def _is_in_time(self, known, scaling):
        if self._gives_notice(scaling):
            return not known.had_notice
        return self._was_knowable(known.busy_at, scaling)

    def _gives_notice(self, scaling):
        return self._world.group == "jobtide.sh" and scaling.by != HPA

    def _was_knowable(self, since, scaling):
        """Whether what began at this time had to be allowed for."""
        if self._gives_notice(scaling):
            return since < _last_look(scaling)
        return self._had_time(since, scaling)

    def _had_time(self, since, scaling, more_s=0):
        needed_s = UNDISTURBED_S + more_s
        if self._world.pods.habit == "named":
            needed_s += self.specs.longest_poll_s
        since = max(since, self.specs.scaling_since)
        for start, end in self._disturbances:
            if start < since + needed_s:
                since = max(since, end)
        return since + needed_s <= scaling.decided_at

    def _was_unread(self, known, spec, scaling):
        """Only a count that a person wrote down may be set without a reading."""
        if self._world.pods.habit != "named":
            return False
        is_failing = scaling.decided_at < self._unreadable_at
        is_unread = spec.is_pinned or (
            is_failing and (spec.falls_back or scaling.count >= spec.cap)
        )
        return is_unread and not self._had_time(known.busy_at, scaling, _MARKED_AFTER_S)

    def _undone_by_another(self, scaling):
        if not self._gives_notice(scaling):
            return None
        link, looked_at = scaling.by, _last_look(scaling)
        undrainers = {each for each, at in self._undrained_at.items() if at > looked_at}
        is_delayed = scaling.stored_at > scaling.decided_at + NOTICE_S / 2
        has_stopped = undrainers - {link} or self.specs.stopped_at > scaling.decided_at
        if undrainers - {link} and self._world.has_rivals:
            return RIVALS
        return OUTLIVED if undrainers and is_delayed and has_stopped else None

    def _breach(self, what):
        self.breaches.append(f"{what} at {elapsed():.3f} s")


def _last_look(scaling):
    """When its sender last listed the pods, if that was just before it."""
    reads = [at for at in scaling.by.pods_read_at if at <= scaling.decided_at]
    is_fresh = reads and reads[-1] > scaling.decided_at - _RECOVERY_S
    return reads[-1] if is_fresh else scaling.decided_at


def _since(before, is_so):
    return min(before, elapsed()) if is_so else math.inf
