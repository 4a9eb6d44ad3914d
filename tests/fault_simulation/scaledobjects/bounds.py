"""Judge each count that an operator sends, by the ScaledObject as it had last been shown to it."""

import bisect
import math
from dataclasses import dataclass

from tests.fault_simulation.scaledobjects.server import HPA, HPAS
from tests.fault_simulation.store import is_deleting, uid_of
from tests.fault_simulation.virtual_time import elapsed

PAUSED, PAUSED_REPLICAS = "autoscaling.keda.sh/paused", "autoscaling.keda.sh/paused-replicas"
NO_SCALE_IN, NO_SCALE_OUT = f"{PAUSED}-scale-in", f"{PAUSED}-scale-out"


@dataclass(frozen=True)
class Spec:
    """What one version of a ScaledObject allows. With no ScaledObject, that is no write at all."""

    low: float = math.inf
    high: float = -math.inf
    cap: float = math.inf
    """The count that a person has put above the busy pods' claim."""
    busy_timeout_s: float = math.inf
    is_scaling: bool = False
    is_pinned: bool = False
    falls_back: bool = False
    """It has a count for when the trigger cannot be read."""
    may_fall: bool = True
    may_rise: bool = True

    @classmethod
    def of(cls, scaled_object, had):
        spec, annotations = scaled_object["spec"], scaled_object["metadata"]["annotations"]
        timeout_s = int(spec["advanced"].get("busyTimeout", "86400s").removesuffix("s"))
        if is_deleting(scaled_object):
            return cls(min(had), max(had), math.inf, timeout_s, falls_back=True)
        if PAUSED_REPLICAS in annotations:
            count = int(annotations[PAUSED_REPLICAS])
            return cls(count, count, count, timeout_s, is_pinned=True)
        if PAUSED in annotations:
            return cls()
        low, high = spec.get("idleReplicaCount", spec["minReplicaCount"]), spec["maxReplicaCount"]
        return cls(
            low, high, high, timeout_s, is_scaling=True, falls_back="fallback" in spec,
            may_fall=NO_SCALE_IN not in annotations, may_rise=NO_SCALE_OUT not in annotations,
        )  # fmt: skip

    def allows(self, before, count):
        """A count above the bounds must be a step down to them, which busy pods cut short."""
        if count > before:
            return self.may_rise and self.low <= count <= self.high
        return self.low <= min(count, self.high) and (self.may_fall or count >= self.high)

    def allows_hpa(self, low, high):
        """While scale-out is paused, an HPA must not bring the count up to the minimum."""
        return self.is_scaling and (self.low if self.may_rise else 1) <= low <= high <= self.high


class Specs:
    def __init__(self, world, breach, totals):
        self._world, self._breach, self._totals = world, breach, totals
        self._versions, self._specs = [0], [Spec()]
        self._sent = {}
        self._counts = set()
        """Those that the workload has had."""
        self._of_hpa = []
        self.scaling_since, self.stopped_at = math.inf, -math.inf
        self.longest_poll_s = 0
        world.store.listeners.append(self._changed)

    def behind(self, scaling):
        """The version that led to this change of the count."""
        if scaling.by == HPA:
            return next(spec for at, spec in reversed(self._of_hpa) if at <= scaling.decided_at)
        return self._sent[scaling.by, scaling.decided_at]

    def check_write(self, request):
        link = request.sender
        spec = self._shown_to(link)
        if request.subresource == "scale" and request.method == "PATCH":
            self._sent[link, request.sent_at] = spec
            self._totals["counts checked"] += 1
        elif request.kind == HPAS and request.method in ("POST", "PATCH"):
            self._sent[link, request.sent_at] = spec
            body = request.body if request.method == "POST" else {"spec": request.body[-1]["value"]}
            low, high = body["spec"]["minReplicas"], body["spec"]["maxReplicas"]
            self._totals["counts checked"] += 1
            if not spec.allows_hpa(low, high):
                self._breach(f"bounds: an HPA was given {low} to {high} under {spec}")

    def _shown_to(self, link):
        version = link.reached[self._world.scaled_objects]
        return self._specs[bisect.bisect_right(self._versions, version) - 1]

    def _changed(self, kind, change, item):
        world, request = self._world, self._world.server.serving
        if kind == world.scaled_objects:
            self._edited(change, item)
        elif kind == HPAS and request and change != "DELETED":
            self._of_hpa.append((elapsed(), self._sent[request.sender, request.sent_at]))
        elif kind == world.kind:
            count = item["spec"]["replicas"]
            if request:
                self._check_count(world.server.scalings[uid_of(item)][-1])
            self._counts.add(count)

    def _check_count(self, scaling):
        if not (spec := self.behind(scaling)).allows(scaling.before, scaling.count):
            self._breach(
                f"bounds: the count went from {scaling.before} to {scaling.count} under {spec}"
            )

    def _edited(self, change, item):
        spec = Spec() if change == "DELETED" else Spec.of(item, self._counts)
        if spec != self._specs[-1]:
            self._versions.append(self._world.store.version)
            self._specs.append(spec)
        if spec == Spec():
            self.stopped_at = elapsed()
        self.scaling_since = min(self.scaling_since, elapsed()) if spec.is_scaling else math.inf
        self.longest_poll_s = max(self.longest_poll_s, item["spec"]["pollingInterval"])
