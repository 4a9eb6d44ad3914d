"""The planner in a small world: readings that a test sets, and a workload's controller."""

import math
from collections import deque

from msgspec.structs import replace

from jobtide.api.scaledobject.parse import parse_scaled_object
from jobtide.scaledobject.planner.activity import Activity
from jobtide.scaledobject.planner.failures import NO_FAILURES
from jobtide.scaledobject.planner.memory import Memory
from jobtide.scaledobject.planner.plan import plan
from jobtide.scaledobject.planner.snapshot import Pod, Snapshot, Stage, Workload
from jobtide.triggers.observation import observe
from jobtide.triggers.reading import Reading
from tests.support import workloads
from tests.support.manifests import merged, redis_trigger

START = 1_000_000.0
TICK_S = 0.25
GROUPS = ("jobtide.sh", "keda.sh")
CPU = {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}}
NO_WINDOW = {"stabilizationWindowSeconds": 0}


def scaled_object(
    group="jobtide.sh", *, names="a", trigger=None, more=(), up=None, down=None, keda=None, **spec
):
    """A trigger for each of `names`. `keda` holds annotations, without their prefix."""
    triggers = [redis_trigger() | {"name": name} | (trigger or {}) for name in names]
    if behavior := merged({}, {"scaleUp": up, "scaleDown": down}):
        spec = merged(spec, {"advanced": {"horizontalPodAutoscalerConfig": {"behavior": behavior}}})
    annotations = {f"autoscaling.keda.sh/{key}": text for key, text in (keda or {}).items()}
    manifest = workloads.scaled_object(
        *triggers, *more, group=group, metadata={"annotations": annotations}, **spec
    )
    return parse_scaled_object(manifest)


def formula(text, **fields):
    """As a ScaledObject's `advanced`."""
    return {"scalingModifiers": {"formula": text, "target": "1", **fields}}


def policy(kind, value, period_s):
    return {"type": kind, "value": value, "periodSeconds": period_s}


def total(count, target=1, **fields):
    """A count that includes held work."""
    fields = {"active": count > 0, "includes_held": True} | fields
    return Reading(count=count, target=target, **fields)


def waiting(count, target=1, **fields):
    return total(count, target, includes_held=False, waiting=count, **fields)


class World:
    """Pods are named w-0, w-1 and so on. No HPA runs, so a test sees what jobtide does alone.

    A pass is made only when a reconciler would make one, so a recheck that is missing shows. The
    workload's controller acts on what was true `lag_s` ago, as one with a cache does.
    """

    def __init__(self, scaled, replicas, *readings, ordered=False, lag_s=0.5, boot_s=0):
        self.scaled_object, self.replicas = scaled, replicas
        self.readings = [total(r) if isinstance(r, int | float) else r for r in readings]
        self.ordered, self.lag_s, self.boot_s = ordered, lag_s, boot_s
        self.now, self.skew_s = START, 0
        self.fields, self.restore_to = {"uid": "first"}, None
        self.memory = Memory(activity=Activity(created_at=START, began_at=START))
        self.failures = NO_FAILURES
        self.plan = self.hpa = None
        self.scales, self.removed = [], []
        """Seconds from the start with each count that jobtide wrote, and the pods that went."""
        self.writes = self.passes = self._created = 0
        self.pods, self._booting, self._views = {}, {}, deque()
        self._shown, self._due_at = None, -math.inf
        while len(self.pods) < replicas:
            self._create(0)

    @property
    def counts(self):
        return [count for _, count in self.scales]

    @property
    def draining(self):
        return {name for name, pod in self.pods.items() if pod.marks.draining}

    @property
    def limit(self):
        return self.plan.limit and self.plan.limit.reason

    def read(self, *readings):
        self.readings = [total(r) if isinstance(r, int | float) else r for r in readings]
        return self

    def change(self, *numbers, **fields):
        for number in numbers:
            self.pods[f"w-{number}"] = replace(self.pods[f"w-{number}"], **fields)
        return self

    def busy(self, *numbers):
        return self.change(*numbers, labelled_busy=True)

    def idle(self, *numbers):
        return self.change(*numbers, labelled_busy=False)

    def overwrite(self, replicas, writer="argocd"):
        self.replicas, self.fields["last_writer"] = replicas, writer
        return self

    def edit(self, scaled):
        self.scaled_object, self.memory = scaled, self.memory.edited()
        return self

    def restart(self):
        """As from a status that is up to date."""
        activity = replace(self.memory.activity, began_at=self.now + self.skew_s)
        self.memory, self._shown = Memory(activity=activity), None
        return self

    def run(self, seconds=0):
        end = self.now + seconds
        self._settle()
        while self.now < end:
            self.now += TICK_S
            self.tick()
            self._settle()
        return self

    def tick(self):
        for name in [name for name, at in self._booting.items() if at <= self.now]:
            del self._booting[name]
            if name in self.pods:
                self.pods[name] = replace(self.pods[name], stage=Stage.READY)
        while len(self._views) > 1 and self._views[1][0] <= self.now - self.lag_s:
            self._views.popleft()
        if self._views and self._views[0][0] <= self.now - self.lag_s:
            self._control(*self._views[0][1:])

    def remove(self, pod):
        self.removed.append(self.pods.pop(pod.name))

    def snapshot(self):
        now = self.now + self.skew_s
        pairs = zip(self.scaled_object.external, self.readings, strict=True)
        observations = tuple(r and observe(t.spec, r, now, 0.1) for t, r in pairs)
        failing = [seen is None for seen in observations]
        self.failures = self.failures.after(self.scaled_object, failing, now)
        return Snapshot(
            workload=Workload(replicas=self.replicas, pods=(*self.pods.values(),), **self.fields),
            observations=observations,
            failures=self.failures.counts,
            restore_to=self.restore_to,
        )

    def carry_out(self, decided):
        assert not decided.hpa or 1 <= decided.hpa.low <= decided.hpa.high
        self.writes += len(decided.marks) + (decided.hpa != self.hpa)
        self.plan, self.hpa = decided, decided.hpa
        if decided.replicas is not None:
            self.writes += 1
            self.overwrite(decided.replicas, "jobtide")
            self.scales.append((self.now - START, decided.replicas))
            self.memory = self.memory.scaled(decided.replicas, self.now + self.skew_s)
        for pod, marks in decided.marks:
            self.pods[pod.name] = replace(pod, marks=marks, marks_hold=True)

    def _settle(self):
        for _ in range(10):
            given = self.scaled_object, self.restore_to, dict(self.fields), list(self.readings)
            state = self.replicas, dict(self.pods), given
            if state == self._shown and self.now < self._due_at:
                return
            self._shown, now = state, self.now + self.skew_s
            self._views.append((self.now, *state[:2]))
            decided, self.memory = plan(self.scaled_object, self.snapshot(), self.memory, now)
            self.passes += 1
            self.carry_out(decided)
            times = decided.recheck_at, self.failures.due_at
            poll_at = now + self.scaled_object.polling_interval_s
            self._due_at = min(poll_at, *filter(None, times), math.inf) - self.skew_s
        raise AssertionError(f"the plans of one moment do not end: {self.plan}")

    def _control(self, replicas, cached):
        if len(self.pods) == replicas and not self.ordered:
            return
        # It remembers what it has itself created and deleted.
        pods = [
            cached[name] if name in cached and cached[name].uid == pod.uid else pod
            for name, pod in self.pods.items()
        ]
        if self.ordered:
            for ordinal in range(replicas):
                if f"w-{ordinal}" not in self.pods:
                    self._create(self.boot_s)
            if excess := [pod for pod in pods if pod.ordinal >= replicas]:
                self.remove(max(excess, key=lambda pod: pod.ordinal))
            return
        for pod in sorted(pods, key=_rank)[: max(len(pods) - replicas, 0)]:
            self.remove(pod)
        while len(self.pods) < replicas:
            self._create(self.boot_s)

    def _create(self, boot_s):
        number = self._created
        if self.ordered:
            number = next(n for n in range(len(self.pods) + 1) if f"w-{n}" not in self.pods)
        name, self._created = f"w-{number}", self._created + 1
        self.pods[name] = Pod(
            name=name,
            uid=f"uid-{self._created}",
            stage=Stage.PENDING if boot_s else Stage.READY,
            created_at=self.now,
            ordinal=number if self.ordered else None,
        )
        if boot_s:
            self._booting[name] = self.now + boot_s


def _rank(pod):
    """Among equals, the worst choice: the oldest, where jobtide would take the newest."""
    cost = pod.own_cost if pod.marks.busy_since is None else math.inf
    return pod.stage, -math.inf if pod.marks.draining else cost, pod.created_at
