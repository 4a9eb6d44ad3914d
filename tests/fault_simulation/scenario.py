"""One seed's story: a while of trouble, then calm, in which all the work must get done."""

import asyncio

from jobtide.api.groups import ADOPTED_ANNOTATION, OPTIONS_ANNOTATION, PAUSED_ANNOTATION
from jobtide.api.ref import ref_of
from tests.fault_simulation.controllers import Pace
from tests.fault_simulation.queues import TELLS
from tests.fault_simulation.referee import Referee
from tests.fault_simulation.store import (
    KINDS,
    image_of,
    is_live,
    job_uid_of,
    name_of,
    owner_of,
    uid_of,
)
from tests.fault_simulation.story import Story, kinds_of_step
from tests.fault_simulation.virtual_time import elapsed
from tests.fault_simulation.world import World
from tests.support import manifests

STEPS = 30
_STRATEGIES = ("exact", "exact", "exact", "default", "accurate", "eager", "custom")
_FLAGS = (None, "immediate", "gradual")
# Covers a dead node's pods and the longest backoff.
_RECOVERY_S = 900
# Under KEDA's strategies, a single slot gets one message at each poll.
_RECOVERY_PER_MESSAGE_S = 31


def play(seed, *, only=None, rivals=None):
    """`only` names the kinds of step to take, and `rivals` says if two operators write at once."""
    return Scenario(seed, only, rivals).run()


class Scenario(Story):
    def __init__(self, seed, only=None, rivals=None):
        super().__init__(seed)
        rng, self._watched = self._rng, KINDS
        self._pace = Pace(
            controller=(0.001, rng.choice([0.02, 0.3])),
            pending=(0.05, rng.choice([0.5, 5])),
            boot=(0, rng.choice([0.1, 4])),
            work=(0.1, rng.choice([3, 30, 120])),
            stop=(0.1, 30),
            failure_rate=rng.choice([0, 0, 0.2]),
            dead_node_rate=rng.choice([0, 0, 0.1]),
        )
        self._world = World(seed, self._pace, rng.choice(["jobtide.sh", "keda.sh"]))
        self._referee = Referee(self._world)
        self._queue = self._world.queues["work"]
        self._queue.tells = rng.choice(TELLS)
        self._rivals = rng.random() < 0.4 if rivals is None else rivals
        # Leaving out half the kinds of step lets the others meet more often.
        self._kinds = only or [kind for kind in kinds_of_step(self) if rng.random() < 0.5]
        self._scaled_job = None
        self._flag = rng.choice(_FLAGS)

    async def _play(self):
        rng, world = self._rng, self._world
        self._create()
        self._queue.push(rng.randint(0, 10))
        for _ in range(1 + self._rivals):
            self._start()
        for step in rng.choices(["push", "push", *self._kinds], k=STEPS):
            await asyncio.sleep(rng.uniform(0, rng.choice([0.02, 0.02, 0.5, 0.5, 3, 3, 25])))
            self._tell(step, await getattr(self, step)())
            if self._referee.breaches:
                break
        else:
            await self._recover()
        for operator in list(world.operators):
            await world.kill(operator)
        return {"Jobs": len(self._referee.jobs)}

    async def push(self):
        self._queue.push(count := self._rng.choice([1, 1, 2, 5]))
        return count

    async def deploy(self):
        images = ["v1", "v2", "v3", "v4", "invalid", "privileged", "unpullable"]
        self._world.deploy(self._scaled_job, image := self._rng.choice(images))
        return image

    async def edit(self):
        key, value = self._rng.choice(list(self._settings().items()))
        self._world.edit(self._scaled_job, **{key: value})
        return key, value

    async def switch_rollout(self):
        was = self._scaled_job["spec"]["rollout"].get("strategy")
        strategy = self._rng.choice(["gradual", None]) if was == "immediate" else "immediate"
        self._world.edit(self._scaled_job, rollout={"strategy": strategy})
        return strategy

    async def annotate_rollout(self):
        strategy = self._rng.choice(["immediate", "gradual", None])
        options = strategy and f"rollout: {{strategy: {strategy}}}"
        self._world.edit(self._scaled_job, annotations={OPTIONS_ANNOTATION: options})
        return strategy

    async def deploy_then_switch(self):
        """So close together that no pass comes between the two."""
        switch = self._rng.choice([self.switch_rollout, self.annotate_rollout])
        return await self.deploy(), switch.__name__, await switch()

    async def pause(self):
        value = self._rng.choice(["true", None, None])
        self._world.edit(self._scaled_job, annotations={PAUSED_ANNOTATION: value})
        return value

    async def make_again(self):
        orphan = self._rng.random() < 0.4
        self._world.controllers.delete_scaled_job(self._scaled_job, orphan=orphan)
        await asyncio.sleep(self._rng.choice([0, 0.01, 2]))
        self._create()
        return "orphaning" if orphan else "cascading"

    async def delete_job(self):
        if not (jobs := self._world.unfinished()):
            return None
        policy = self._rng.choice(["Background", "Foreground", "Orphan"])
        self._world.controllers.delete_job(job := self._rng.choice(jobs), policy)
        return name_of(job), policy

    async def delete_pod(self):
        if not (pods := list(filter(is_live, self._world.store.all("pods")))):
            return None
        self._world.controllers.delete_pod(pod := self._rng.choice(pods))
        return name_of(pod)

    async def image_appears(self):
        self._world.controllers.pull()

    async def set_quota(self):
        self._world.server.quota = self._rng.choice([0, 1, 2, None, None])
        return self._world.server.quota

    async def restart_operator(self):
        operator = self._rng.choice(self._world.operators)
        # Most interesting when a create is on its way.
        self._queue.push(2)
        await asyncio.sleep(self._rng.uniform(0, 0.05))
        operator.link.close(drop_writes=False)
        await asyncio.sleep(self._rng.choice([0, 0.2, 3]))
        await self._world.kill(operator, drop_writes=not self._rivals)
        steps = [self.deploy, self.switch_rollout, self.annotate_rollout, self.edit]
        steps = [step for step in steps if step.__name__ in self._kinds]
        for step in self._rng.sample(steps, self._rng.randint(0, len(steps))):
            self._tell(step.__name__, await step())
        # Under two flags at once, nothing says which rollout is asked for.
        if not self._rivals:
            self._flag = self._rng.choice([self._flag, *_FLAGS])
        self._start()
        return self._flag

    def _start(self):
        operator = self._world.start_operator(default_rollout=self._flag)
        operator.link.latency = (0.001, self._rng.choice([0.005, 0.05]))
        self._referee.watch(operator)

    def _settings(self):
        rng = self._rng
        return {
            "maxReplicaCount": rng.randint(1, 6),
            "minReplicaCount": rng.choice([0, 0, 0, 1]),
            "pollingInterval": rng.choice([2, 5, 30]),
            "successfulJobsHistoryLimit": rng.choice([0, 2, 20]),
            "failedJobsHistoryLimit": rng.choice([0, 2, 20]),
            "rollout": {
                "strategy": rng.choice(["immediate", "immediate", "gradual", None]),
                "propagationPolicy": rng.choice(["background", "foreground", None]),
            },
            "scalingStrategy": {
                "strategy": rng.choice(_STRATEGIES),
                "customScalingRunningJobPercentage": "0.5",
                "startDeadline": rng.choice(["10s", "1h"]),
            },
        }

    def _create(self):
        template = {"backoffLimit": self._rng.choice([0, 2])}
        manifest = manifests.scaled_job(
            group=self._world.group, image="v1", jobTargetRef=template, **self._settings()
        )
        self._scaled_job = self._world.create(manifest)
        self._tell("create", (self._world.group, self._queue.tells, self._flag, manifest["spec"]))

    async def _recover(self):
        """No operator is restarted, and no edit is made unless the spec itself stops the work."""
        world, queue, scaled_job = self._world, self._queue, self._scaled_job
        world.server.quota, queue.latency_s = None, 0.001
        self._pace.work, self._pace.failure_rate, self._pace.dead_node_rate = (0.1, 1), 0, 0
        pod = scaled_job["spec"]["jobTargetRef"]["template"]["spec"]
        if not pod["containers"][0]["image"].startswith("v"):
            world.deploy(scaled_job, "v5")
        world.edit(scaled_job, annotations={PAUSED_ANNOTATION: None}, minReplicaCount=0)
        queue.push(2)
        self._tell("calm", None)
        deadline = elapsed() + _RECOVERY_S + _RECOVERY_PER_MESSAGE_S * (queue.waiting + queue.held)
        while (left := self._what_is_left()) and not self._referee.breaches:
            if elapsed() > deadline:
                self._referee.breaches.append(f"scaling did not resume: {left}")
            await asyncio.sleep(10)
            self._clear_by_hand()

    def _clear_by_hand(self):
        """jobtide leaves these to a person: orphans that never start, which count as current, and
        stuck Jobs with a failed pod, which may have run.
        """
        world, controllers = self._world, self._world.controllers
        owned = {
            uid_of(job)
            for job in world.unfinished()
            if owner_of(job) and ADOPTED_ANNOTATION not in job["metadata"]["annotations"]
        }
        for job in world.unfinished():
            image = image_of(job["spec"]["template"]["spec"])
            ran, is_orphan = job["status"].get("failed"), uid_of(job) not in owned
            if (image == "privileged" and is_orphan) or (image == "unpullable" and ran):
                controllers.delete_job(job)
        for pod in world.store.all("pods"):
            if image_of(pod["spec"]) == "unpullable" and job_uid_of(pod) not in owned:
                controllers.delete_pod(pod)

    def _what_is_left(self):
        world, queue, status = self._world, self._queue, self._scaled_job["status"]
        if queue.waiting or queue.held or world.unfinished():
            report = world.operators[0].controller.report(ref_of(self._scaled_job))
            return f"{queue.waiting} waiting, {queue.held} held: {report and report.plan}"
        for operator in world.operators:
            report = operator.controller.report(ref_of(self._scaled_job))
            if not report or report.plan.slots.total:
                return f"an operator counts slots that are free: {report and report.jobs}"
        true = [c["type"] for c in status.get("conditions", ()) if c["status"] == "True"]
        counts = [status.get(key) for key in ("starting", "running", "terminating", "backlog")]
        current = status.get("observedGeneration") == self._scaled_job["metadata"]["generation"]
        if "Ready" not in true or {"Active", "Limited", "Stuck"} & set(true) or any(counts):
            return f"status is out of date: {status}"
        return None if current else f"status is for an earlier generation: {status}"
