"""One seed's story: a first template proves itself, then comes trouble, and then calm."""

import asyncio
import math

from tests.fault_simulation.controllers import Pace
from tests.fault_simulation.queues import TELLS
from tests.fault_simulation.store import KINDS, is_deleting, is_live, name_of, scaled_job_of
from tests.fault_simulation.story import Story, kinds_of_step
from tests.fault_simulation.teams.calm import Calm
from tests.fault_simulation.teams.queues import Queue
from tests.fault_simulation.teams.referee import Referee
from tests.fault_simulation.teams.world import World
from tests.fault_simulation.virtual_time import elapsed

STEPS = 35
_SILENCE_S = 25
_API_FAULTS = ("break_requests", "lag_watch", "silence_watch", "expire_watches", "freeze_operator")
_API_FAULTS += ("slow_server", "fail_over_behind", "deploy_and_look_away")
_IMAGES = ("good-1", "good-2", "good-3", "broken-1", "broken-2", "broken-3", "crashing", "lazy")
_IMAGES += ("hung", "unpullable", "privileged", "invalid")
_OF_THE_CLUSTER = {
    "group": ("jobtide.sh", "keda.sh"),
    "elects": (False, True),
    "teams": (1, 1, 2, 3),
    "pool": (2, 3, 4, 6),
}
_OF_A_TEAM = {
    "rollout": ("canary", "canary", "gradual"),
    "provenAfter": (15, 60),
    "strategy": ("exact", "exact", "exact", "default", "accurate", "eager"),
    "tells": (*TELLS, "everything"),
    "names_holders": (False, False, True),
    "checkpoints": (True, True, False),
    "work": ("takes", "takes", "takes", "blocks", "blocks", "windows"),
    "restartPolicy": ("Never", "Never", "OnFailure"),
    "backoffLimit": (0, 0, 3),
    "ttl": (None, None, None, 0, 10),
    "history": (0, 0, 3),
    "pollingInterval": (2, 5, 30),
}


def play(seed, *, only=None, images=_IMAGES, calm=True, **setting):
    """`only` names the kinds of step to take. A `setting` fixes what would else be drawn."""
    return Scenario(seed, only, images, setting, calm).run()


class Scenario(Story):
    def __init__(self, seed, only, images, setting, calm):
        super().__init__(seed)
        rng, self._watched = self._rng, (*KINDS, "jobpools")
        self._images, self._fixed, self._ends_in_calm = images, setting, calm
        self._setting = self._draw(_OF_THE_CLUSTER)
        self._pace = Pace(
            controller=(0.001, rng.choice([0.02, 0.3])),
            pending=(0.05, rng.choice([0.5, 5])),
            boot=(0, rng.choice([0.1, 4])),
            work=(1, 2),
            stop=(0.1, 30),
        )
        self._world = World(seed, self._pace, self._setting["group"])
        self._referee = Referee(self._world)
        # What is needed, and when, can be judged only while the operator sees the cluster as it is.
        left_out = _API_FAULTS if rng.random() < 0.35 else ()
        kinds = [kind for kind in kinds_of_step(self) if kind not in left_out]
        self._kinds = only or ["deploy", *(kind for kind in kinds if rng.random() < 0.5)]
        self._team = self._queue = None
        """Whom the next step concerns."""

    async def _play(self):
        rng, world, facts = self._rng, self._world, self._referee.facts
        async with world.running():
            await self._begin()
            for step in rng.choices(["push", "push", *self._kinds], k=STEPS):
                await asyncio.sleep(rng.uniform(0, rng.choice([0.02, 0.5, 0.5, 3, 3, 10, 25])))
                self._team = rng.choice(list(world.teams.values()))
                self._queue = self._team.queue
                self._tell(f"{self._team.name}: {step}", await getattr(self, step)())
                if facts.breaches:
                    break
            if self._ends_in_calm and not facts.breaches:
                await Calm(world, self._referee, rng, self._tell).play()
        return {"Jobs": len(facts.jobs), **facts.counts}

    async def push(self):
        self._queue.push(count := self._rng.choice([1, 1, 2, 5]) * (self._queue.waiting < 8))
        return count

    async def purge(self):
        self._queue.purge()

    async def deploy(self):
        self._team.ask(image=self._rng.choice(self._images))
        return self._team.wish.image

    async def deploy_and_watch(self):
        """With enough work and time for three canaries to fail, while other faults go on."""
        self._tell("deploy", await self.deploy())
        self._queue.push(max(10 - self._queue.waiting, 0))
        faults = (*_API_FAULTS, "restart_operator")
        # Any later deploy would give the canaries new tries.
        steps = [kind for kind in self._kinds if kind in faults and "deploy" not in kind]
        for step in self._rng.choices(["push", *steps], k=3):
            await asyncio.sleep(self._rng.uniform(0, 15))
            self._tell(step, await getattr(self, step)())

    async def deploy_and_look_away(self):
        """The watches go silent while the canary runs."""
        image = await self.deploy()
        await asyncio.sleep(0.1)
        await self.push()
        await asyncio.sleep(self._rng.uniform(0, 8))
        self._silence(self._link())
        await asyncio.sleep(self._rng.uniform(0, _SILENCE_S))
        return image

    async def deploy_to_spares(self):
        """A message comes just as they are being replaced."""
        self._queue.purge()
        await asyncio.sleep(self._rng.choice([0, 10]))
        image = await self.deploy()
        await self._until_last_look()
        return image, await self.push()

    async def edit(self):
        spares = self._rng.randint(0, 2) * self._queue.blocks
        self._team.ask(maximum=self._rng.randint(1, 5), spares=spares)
        return self._team.wish

    async def pause(self):
        self._team.ask(paused=self._rng.random() < 0.3)
        return self._team.wish.paused

    async def retry(self):
        self._team.ask(retries=self._team.wish.retries + 1)

    async def start_by_hand(self):
        team, holders = self._team, self._referee.facts.holders()
        room = team.wish.maximum - sum(job.team is team for job in holders)
        if team.weight:
            used = sum(bool(job.team.weight) for job in holders)
            room = min(room, self._world.pool_sizes[-1].maximum - used)
        if room > 0 and team.wish.image != "invalid":
            return name_of(self._world.start_by_hand(team))
        return None

    async def size_pool(self):
        self._world.size_pool(maximum := self._rng.randint(0, 6))
        return maximum

    async def set_nodes(self):
        self._world.controllers.set_nodes(count := self._rng.choice([0, 0, 1, 3, math.inf]))
        return count

    async def lose_the_backlog(self):
        """While its Jobs wait for nodes. Some of it may come back as they are about to go."""
        self._world.controllers.set_nodes(0)
        self._queue.push(4)
        await asyncio.sleep(self._rng.uniform(1, 10))
        self._queue.purge()
        self._queue.push(self._rng.choice([0, 0, 1, 2]))
        await asyncio.sleep(self._rng.choice([20, 30, 31, 45]))
        return await self._rng.choice([self.push, self.set_nodes])()

    async def switch_kueue(self):
        world = self._world
        world.server.suspends = not world.server.suspends
        for job in world.unfinished():
            if job["spec"].get("suspend") and self._rng.random() < 0.7:
                world.controllers.admit(job)
        return world.server.suspends

    async def evict(self):
        pods = [p for p in self._world.store.all("pods") if is_live(p) and not is_deleting(p)]
        if not (pods := [pod for pod in pods if "nodeName" in pod["spec"]]):
            return None
        self._world.controllers.evict(pod := self._rng.choice(pods))
        return name_of(pod)

    async def delete_job(self):
        if not (
            jobs := [j for j in self._world.unfinished() if scaled_job_of(j) == self._team.name]
        ):
            return None
        policy = self._rng.choice(["Background", "Foreground"])
        self._world.controllers.delete_job(job := self._rng.choice(jobs), policy)
        return name_of(job), policy

    async def restart_operator(self):
        operator, gently = self._operator(), self._rng.random() < 0.3
        # Most interesting when a create is on its way.
        await self.push()
        await asyncio.sleep(self._rng.uniform(0, 0.05))
        await self._world.kill(operator, gently=gently)
        await asyncio.sleep(seconds := self._rng.choice([0, 0.2, 3, 20]))
        if "deploy" in self._kinds and self._rng.random() < 0.2:
            self._tell("deploy", await self.deploy())
        self._start()
        return "gently" if gently else "killed", seconds

    async def fail_over_behind(self):
        """The standby's watches have yet to show the last leader's Jobs."""
        for operator in self._world.operators:
            if not operator.term:
                self._silence(operator.link)
        self._queue.push(max(6 - self._queue.waiting, 0))
        await asyncio.sleep(self._rng.uniform(0, 3))
        how = await self.restart_operator()
        for team in self._world.teams.values():
            team.queue.push(not team.queue.waiting)
        return how

    async def slow_server(self):
        until = elapsed() + (seconds := self._disturbance())
        self._link().fault = lambda _: "slow" if elapsed() < until else None
        return seconds

    async def expire_watches(self):
        self._referee.facts.disturbed(0)
        await super().expire_watches()

    async def _until_last_look(self):
        """Until an operator reads a Job, as it does before a deletion, if that happens soon."""
        since, links = elapsed(), [operator.link for operator in self._world.operators]
        while self._queue.blocks and elapsed() < since + 20:
            await asyncio.sleep(0.1)
            latest = (request for link in links for request in link.requests[-10:])
            if any(r.action == "GET jobs" and r.name and r.sent_at > since for r in latest):
                return

    async def _begin(self):
        """In peace, until each team has proven its first template."""
        world, rng = self._world, self._rng
        self._tell("cluster", self._setting)
        world.size_pool(self._setting["pool"])
        teams = [self._add_team(name) for name in "abc"[: self._setting["teams"]]]
        for _ in range(1 + self._setting["elects"]):
            self._start()
        for _ in range(12):
            if not (
                unproven := [t for t in teams if t.canary and not self._referee.canaries.proven(t)]
            ):
                break
            for team in unproven:
                team.queue.push(not team.queue.waiting)
            await asyncio.sleep(5)
        for team in teams:
            team.ask(spares=rng.randint(1, 2) * team.queue.blocks)
        self._pace.work = (0.1, rng.choice([3, 30, 120]))

    def _add_team(self, name):
        drawn, facts = self._draw(_OF_A_TEAM), self._referee.facts
        self._tell(name, drawn)
        queue = Queue(
            drawn["tells"],
            names_holders=drawn["names_holders"] and drawn["tells"] == "everything",
            checkpoints=drawn["checkpoints"],
            blocks=drawn["work"] == "blocks",
        )
        template = {
            "backoffLimit": drawn["backoffLimit"],
            "ttlSecondsAfterFinished": drawn["ttl"],
            "template": {"spec": {"restartPolicy": drawn["restartPolicy"]}},
        }
        team = self._world.add_team(
            name,
            queue,
            rollout={"strategy": drawn["rollout"], "seconds": drawn["provenAfter"]},
            weight=self._rng.randint(1, 3) * (self._setting["teams"] > 1),
            per_window=self._rng.randint(1, 4) * (drawn["work"] == "windows"),
            jobTargetRef=template,
            pollingInterval=drawn["pollingInterval"],
            scalingStrategy={"strategy": drawn["strategy"]},
            successfulJobsHistoryLimit=drawn["history"],
            failedJobsHistoryLimit=drawn["history"],
        )
        queue.free_jobs = lambda: sum(not job.life.holds_work for job in facts.unfinished(team))
        return team

    def _draw(self, choices):
        drawn = {key: self._rng.choice(values) for key, values in choices.items()}
        return drawn | {key: value for key, value in self._fixed.items() if key in choices}

    def _start(self):
        operator = self._world.start_operator(elects=self._setting["elects"])
        operator.link.latency = (0.001, self._rng.choice([0.005, 0.05]))
        self._referee.watch(operator)

    def _operator(self):
        """More often the leader."""
        operators = self._world.operators
        return self._rng.choice([*operators, *(each for each in operators if each.term)])

    def _link(self):
        return self._operator().link

    def _silence(self, link):
        self._referee.facts.disturbed(_SILENCE_S)
        link.silent_until.update(dict.fromkeys(("jobs", "pods"), elapsed() + _SILENCE_S))

    def _disturbance(self):
        self._referee.facts.disturbed(seconds := self._trouble())
        return seconds
