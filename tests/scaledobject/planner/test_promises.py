"""Busy pods stay, the bounds hold and everything comes to rest, whatever happens in any order."""

import random

import pytest
from msgspec.structs import replace

from jobtide.scaledobject.planner.snapshot import UNMARKED, Stage
from tests.scaledobject.planner.kit import (
    CPU,
    GROUPS,
    World,
    policy,
    scaled_object,
    total,
    waiting,
)

SEEDS = range(150)
RARE_RACES = (1201, 1263, 2266, 2657)


class Day(World):
    """Workers label their pods, and take no work while they are draining."""

    def __init__(self, seed, groups=GROUPS):
        self.chance = chance = random.Random(seed)
        low = chance.choice([0, 0, 1, 3])
        policies = [policy(chance.choice(["Pods", "Percent"]), chance.choice([2, 50]), 3)]
        scaled = scaled_object(
            chance.choice(groups),
            more=[CPU] * (groups == GROUPS and chance.random() < 0.3),
            minReplicaCount=low,
            maxReplicaCount=chance.choice([4, 12]),
            idleReplicaCount=chance.choice([None, 0, 1]) if low == 3 else None,
            cooldownPeriod=chance.choice([0, 2, 10]),
            fallback=chance.choice([None, {"failureThreshold": 0, "replicas": 2}]),
            up=chance.choice([None, {"policies": policies}, {"stabilizationWindowSeconds": 2}]),
            down={
                "stabilizationWindowSeconds": chance.choice([0, 0, 4]),
                "policies": chance.choice([[], policies]),
            },
        )
        self.count_of = chance.choice([total, waiting])
        super().__init__(
            scaled,
            chance.randint(low, scaled.max_replicas),
            0,
            ordered=chance.random() < 0.3,
            lag_s=chance.choice([0, 0.25, 0.75]),
            boot_s=chance.choice([0, 1, 6]),
        )
        self.pace = chance.choice([0.02, 0.1, 0.4])
        self.crashes = chance.choice([0, 0.01])
        self.is_stormy, self.is_worked = True, True
        self._stages = {}
        """Of the pods, when the count last fell."""

    def tick(self):
        if self.is_worked:
            self._work()
        if self.is_stormy:
            self._storm()
        super().tick()

    def carry_out(self, decided):
        scaled, count = self.scaled_object, decided.replicas
        rest = scaled.min_replicas if scaled.rest_replicas is None else scaled.rest_replicas
        if count is not None:
            assert rest <= count <= scaled.max_replicas
            assert count != self.replicas
            assert count > self.replicas or self.readings[0] or decided.in_fallback
        if count is not None and count < self.replicas:
            self._stages = {pod.uid: pod.stage for pod in self.pods.values()}
        if bounds := decided.hpa:
            assert max(rest, 1) <= bounds.low <= bounds.high <= scaled.max_replicas
        assert not any(pod.labelled_busy and marks.draining for pod, marks in decided.marks)
        assert decided.recheck_at is None or decided.recheck_at > self.now + self.skew_s
        assert not decided.other_writer
        super().carry_out(decided)

    def remove(self, pod):
        # A ReplicaSet goes by readiness first, and that can change after the count was written.
        shifted = any(self._stages.get(p.uid) != p.stage for p in (pod, *self.pods.values()))
        # With no draining label, a pod can take work after the count was written.
        late = self.scaled_object.like_keda and pod.marks.busy_since is None
        late |= self.scaled_object.like_keda and self.ordered
        assert not self.pods[pod.name].labelled_busy or late or (shifted and not self.ordered)
        super().remove(pod)

    def _work(self):
        for name, pod in self.pods.items():
            may_take = pod.stage is Stage.READY and not pod.marks.draining
            if self.chance.random() < self.pace and (pod.labelled_busy or may_take):
                self.pods[name] = replace(pod, labelled_busy=not pod.labelled_busy)

    def _storm(self):
        chance = self.chance
        if chance.random() < 0.1:
            count = chance.choice([None, 0, 0, 0, 1, 3, 8, 30])
            self.read(None if count is None else self.count_of(count))
        if chance.random() < 0.005:
            self.restart()
        if chance.random() < 0.005:
            self.skew_s += chance.choice([-3600, -0.5, 3600])
        for name, pod in self.pods.items():
            if pod.stage is Stage.READY and chance.random() < self.crashes:
                self.pods[name] = replace(pod, stage=Stage.NOT_READY)
                self._booting[name] = self.now + chance.choice([0.25, 5])


@pytest.mark.parametrize("seed", [*SEEDS, *RARE_RACES])
def test_a_bad_day_breaks_no_promise_and_ends_at_rest(seed):
    day = Day(seed).run(60)
    day.is_stormy = day.is_worked = False
    day.skew_s += 7200
    day.pods = {name: replace(pod, labelled_busy=False) for name, pod in day.pods.items()}
    scaled, count = day.scaled_object, day.chance.choice([0, 2])
    day.read(day.count_of(count)).run(70)
    if not count and scaled.rest_replicas is not None:
        assert day.replicas <= scaled.rest_replicas
    elif not scaled.has_hpa:
        assert day.replicas == max(count, scaled.min_replicas)
    assert len(day.pods) == day.replicas
    assert all(pod.marks == UNMARKED for pod in day.pods.values())
    writes = day.writes
    assert (day.plan.recheck_at, day.run(60).writes) == (None, writes)


@pytest.mark.parametrize("seed", SEEDS[:50])
def test_a_scale_in_ends_while_workers_keep_taking_work(seed):
    day = Day(seed, ["jobtide.sh"])
    day.is_stormy, day.pace = False, 0.2
    day.read(total(30)).run(30).read(total(1)).run(90)
    assert day.replicas == day.scaled_object.least_active
    assert not any(pod.labelled_busy for pod in day.removed)
