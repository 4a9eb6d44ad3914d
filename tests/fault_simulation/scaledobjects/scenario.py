"""One seed's story: a while of trouble, then calm, in which the count must come right."""

import asyncio

from tests.fault_simulation.link import FAULTS
from tests.fault_simulation.scaledobjects.bounds import (
    NO_SCALE_IN,
    NO_SCALE_OUT,
    PAUSED,
    PAUSED_REPLICAS,
)
from tests.fault_simulation.scaledobjects.calm import Calm
from tests.fault_simulation.scaledobjects.pods import Pace
from tests.fault_simulation.scaledobjects.referee import Referee
from tests.fault_simulation.scaledobjects.server import HPAS
from tests.fault_simulation.scaledobjects.world import World
from tests.fault_simulation.store import name_of, uid_of
from tests.fault_simulation.story import Story, kinds_of_step
from tests.fault_simulation.virtual_time import elapsed, later
from tests.support import manifests, workloads

STEPS = 40
_CPU = {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "80"}}
_CHOICES = {
    "group": ("jobtide.sh", "jobtide.sh", "keda.sh"),
    "kind": ("Deployment", "Deployment", "StatefulSet"),
    "habit": ("protocol", "protocol", "careless", "named"),
    "tells": ("waiting", "total"),
    "signals": (True, False),
    "cpu": (False, False, False, False, True),
    "operators": ("one", "one", "elected", "rivals"),
}


def play(seed, *, only=None, **setting):
    """`only` names the kinds of step to take, and the keywords fix some of `_CHOICES`."""
    return Scenario(seed, only, setting).run()


class Scenario(Story):
    def __init__(self, seed, only, setting):
        super().__init__(seed)
        rng = self._rng
        self._setting = setting = {k: rng.choice(v) for k, v in _CHOICES.items()} | setting
        pace = Pace(
            controller=(0.001, rng.choice([0.02, 0.2])),
            cache_lag_s=rng.choice([0.005, 0.1, 0.5]),
            pending=(0.05, rng.choice([0.5, 5])),
            boot=(0, rng.choice([0.1, 4, 40])),
            probe=(0, rng.choice([0, 0, 5])),
            work=(0.1, rng.choice([3, 30, 120])),
            stop=(0.1, rng.choice([1, 30])),
        )
        parts = {key: setting[key] for key in ("group", "kind", "habit", "tells", "signals")}
        self._world = World(seed, pace, **parts)
        self._referee, self._queue = Referee(self._world), self._world.queue
        self._watched = (self._world.scaled_objects, self._world.kind, "pods", HPAS)
        # Leaving out half the kinds of step lets the others meet more often.
        self._kinds = only or [kind for kind in kinds_of_step(self) if rng.random() < 0.5]

    async def _play(self):
        rng, world, referee = self._rng, self._world, self._referee
        self._tell("setting", (self._setting, world.pace))
        async with world.running():
            self._create_target()
            self._create()
            for _ in range(1 + (self._setting["operators"] != "one")):
                self._start()
            for step in rng.choices(["push", "push", "trickle", *self._kinds], k=STEPS):
                await asyncio.sleep(rng.uniform(0, rng.choice([0.02, 0.5, 3, 3, 25, 25])))
                if step.endswith("during_scale_in"):
                    await self._until_scale_in()
                self._tell(step, await getattr(self, step)())
                if referee.breaches:
                    break
            else:
                await self._recover()
        return referee.counts

    async def push(self):
        self._push(count := self._rng.choice([1, 2, 5, 8]))
        return count

    async def trickle(self):
        """Messages keep coming, so idle pods turn busy at any moment of a scale-in."""
        count, seconds = self._rng.choice([5, 15]), self._rng.choice([5, 30])
        for _ in range(count):
            later(self._rng.uniform(0, seconds), self._push, 1)
        return count, seconds

    async def push_during_scale_in(self):
        return await self.push()

    async def fault_during_scale_in(self):
        kinds = [kind for kind in self._kinds if not kind.endswith("during_scale_in")]
        step = self._rng.choice(kinds or ["push"])
        return step, await getattr(self, step)(), await self.trickle()

    async def break_writes(self):
        """Those to one kind, while all else works."""
        kind, fault = self._rng.choice(self._watched), self._rng.choice([*FAULTS, "late", "late"])
        until = elapsed() + (seconds := self._disturbance())
        self._link().fault = lambda request: (
            fault
            if request.kind == kind and request.method != "GET" and elapsed() < until
            else None
        )
        return kind, fault, seconds

    async def crash_worker(self):
        if pod := self._any_pod():
            self._world.pods.crash(pod, seconds := self._trouble())
            return name_of(pod), seconds
        return None

    async def hang_worker(self):
        if pod := self._any_pod():
            self._world.pods.hung.add(uid_of(pod))
        return pod and name_of(pod)

    async def fail_probe(self):
        if pod := self._any_pod():
            self._world.pods.set_ready(pod, False)
            later(seconds := self._trouble(), self._world.pods.set_ready, pod, True)
            return name_of(pod), seconds
        return None

    async def delete_pod(self):
        if pod := self._any_pod():
            self._world.pods.delete(pod)
        return pod and name_of(pod)

    async def roll_out(self):
        self._world.roll_out(image := self._rng.choice(["v1", "v2", "v3"]))
        return image

    async def scale_by_hand(self):
        self._world.scale_by_hand(count := self._rng.choice([0, 1, 3, 10]))
        return count

    async def make_target_again(self):
        self._world.delete_workload()
        self._referee.disturbed(seconds := self._rng.choice([0, 0.01, 2, 40]))
        await asyncio.sleep(seconds)
        self._create_target()
        return seconds

    async def edit(self):
        groups = self._settings()
        self._world.edit(**(changes := self._rng.choice(groups)))
        return changes

    async def pause(self):
        pauses = {PAUSED: "true", NO_SCALE_IN: "true", NO_SCALE_OUT: "true"}
        pauses[PAUSED_REPLICAS] = self._rng.choice(["0", "2", "9"])
        key = self._rng.choice([*pauses, None, None, None, None])
        self._world.edit(annotations={k: v if k == key else None for k, v in pauses.items()})
        return key, pauses.get(key)

    async def make_again(self):
        """Of the ScaledObject, whose finalizer may take a while."""
        world = self._world
        world.delete()
        self._tell("delete", None)
        deadline = elapsed() + 300
        while world.scaled_object and elapsed() < deadline:
            await asyncio.sleep(0.5)
        if world.scaled_object:
            self._referee.breaches.append("calm: the finalizer stayed for five minutes")
            return
        await asyncio.sleep(self._rng.choice([0, 0.01, 2, 20]))
        self._create()

    async def break_queue(self):
        state, seconds = await super().break_queue()
        self._referee.disturbed(seconds, by_queue=True)
        return state, seconds

    async def flicker_queue(self):
        self._queue.flickers = True
        later(seconds := self._trouble(), setattr, self._queue, "flickers", False)
        return seconds

    async def slow_queue(self):
        self._queue.latency_s = self._rng.choice([0.2, 3])
        later(seconds := self._disturbance(), setattr, self._queue, "latency_s", 0.001)
        return self._queue.latency_s, seconds

    async def expire_watches(self):
        self._referee.disturbed(0)
        await super().expire_watches()

    async def restart_operator(self):
        operator, gently = self._rng.choice(self._world.operators), self._rng.random() < 0.3
        self._referee.disturbed(seconds := self._rng.choice([0, 0.2, 3, 20]))
        await self._world.kill(operator, gently=gently)
        await asyncio.sleep(seconds)
        self._start()
        return "gently" if gently else "killed", seconds

    def _disturbance(self):
        self._referee.disturbed(seconds := self._trouble())
        return seconds

    async def _until_scale_in(self):
        """Until some moment of the next one, if that begins within a minute."""
        begun = asyncio.Event()

        def changed(kind, change, item):
            if kind == "pods" and "jobtide.sh/draining" in item["metadata"]["labels"]:
                begun.set()

        self._world.store.listeners.append(changed)
        timer = later(60 if self._world.group == "jobtide.sh" else 0, begun.set)
        await begun.wait()
        timer.cancel()
        self._world.store.listeners.remove(changed)
        await asyncio.sleep(self._rng.choice([0, 0.95]) + self._rng.uniform(0, 0.3))

    def _push(self, count):
        """A backlog that only grew would leave no scale-in to judge."""
        if self._queue.waiting < 3:
            self._queue.push(count)

    def _any_pod(self):
        pods = self._world.pods.live()
        return self._rng.choice(pods) if pods else None

    def _start(self):
        operator = self._world.start_operator(elects=self._setting["operators"] == "elected")
        operator.link.latency = (0.001, self._rng.choice([0.005, 0.05]))
        self._referee.watch(operator)

    def _settings(self):
        """In groups, each of which is valid whatever the others are."""
        rng = self._rng
        low, idle = rng.choice([(0, None), (0, None), (1, None), (2, None), (2, 0), (3, 1)])
        window_s = rng.choice([0, 0, 0, 20, None])
        scale_down = {"scaleDown": {"stabilizationWindowSeconds": window_s}}
        hpa = {"behavior": None if window_s is None else scale_down}
        fallback = rng.choice([None, None, {"failureThreshold": 1, "replicas": 2}])
        return [
            {"minReplicaCount": low, "idleReplicaCount": idle},
            {"maxReplicaCount": rng.choice([3, 5, 8, 8])},
            {"pollingInterval": rng.choice([2, 5, 30])},
            {"cooldownPeriod": rng.choice([0, 5, 30])},
            {"fallback": fallback},
            {"advanced": {"horizontalPodAutoscalerConfig": hpa}},
            {"advanced": {"restoreToOriginalReplicaCount": rng.random() < 0.5}},
        ]

    def _create_target(self):
        kind, count = self._setting["kind"], self._rng.choice([0, 1, 4, 10])
        container = {"image": "v1", "resources": {"requests": {"cpu": "1"}}}
        policy = self._rng.choice(["OrderedReady", "Parallel"]) if kind == "StatefulSet" else None
        manifest = workloads.workload(
            kind, replicas=count, container=container, podManagementPolicy=policy
        )
        self._world.create_workload(manifest)
        self._tell("create target", (count, policy))

    def _create(self):
        setting = self._setting
        triggers = [manifests.redis_trigger(), *[_CPU] * setting["cpu"]]
        manifest = workloads.scaled_object(
            *triggers, group=setting["group"], kind=setting["kind"],
            advanced={"horizontalPodAutoscalerConfig": {}},
        )  # fmt: skip
        for group in self._settings():
            manifest = manifests.merged(manifest, {"spec": group})
        if setting["group"] == "jobtide.sh" and self._rng.random() < 0.15:
            manifest["spec"]["advanced"]["busyTimeout"] = "90s"
        self._world.create(manifest)
        self._tell("create", {k: v for k, v in manifest["spec"].items() if k != "triggers"})

    async def _recover(self):
        ending = self._rng.choice(["drain", "drain", "delete", "pause"])
        self._tell("calm", ending)
        if left := await Calm(self._world, self._referee, self._tell).run(ending):
            self._referee.breaches.append(f"calm: {left} at {elapsed():.3f} s")
