"""Once the faults are over, all must come right with no restart of the operator."""

import asyncio
import math

from tests.fault_simulation.store import uid_of
from tests.fault_simulation.teams.team import WINDOW_S
from tests.fault_simulation.virtual_time import elapsed

HUNG = "a template that hangs had been proven, and its Jobs got the credit for a canary's takes"

# Covers the longest backoff.
_RECOVERY_S = 900
# Under KEDA's strategies, a single slot gets one message at each poll.
_PER_MESSAGE_S = 31
# A fault's aftermath, a poll, the settling time of a withdrawal, and another poll.
_TIDY_S = 240
_CAUGHT = ("broken", "crashing", "unpullable", "privileged", "invalid")


class Calm:
    def __init__(self, world, referee, rng, tell):
        self._world, self._rng, self._tell = world, rng, tell
        self._facts, self._canaries = referee.facts, referee.canaries
        self._teams = list(world.teams.values())

    async def play(self):
        pace = self._world.controllers.pace
        pace.work, pace.stop = (0.1, 2), (0.1, 2)
        for team in self._teams:
            team.queue.latency_s = 0.001
            team.ask(paused=False)
        for stage in (self._withdraw, self._drain, self._prove, self._replace_spares, self._fill):
            if not self._facts.breaches:
                self._tell("calm", stage.__name__.strip("_"))
                await stage()

    async def _withdraw(self):
        """The backlog goes while nodes are still short."""
        if not any(map(self._unplaced, self._teams)) or self._rng.random() < 0.3:
            return
        for team in self._teams:
            team.queue.purge()

        def left(team):
            # With a template that the server refuses, no withdrawn Job could be made again.
            exempt = team.per_window or team.wish.image == "invalid" or team.queue.held
            most = team.wish.spares + team.queue.waiting
            return not exempt and len(jobs := self._unplaced(team)) > most and _names(jobs)

        await self._until("Jobs with no node and no work stay", left, _TIDY_S)

    async def _drain(self):
        """A bad template stays where a canary rollout should get round it."""
        world = self._world
        world.server.suspends = False
        world.controllers.set_nodes(math.inf)
        # A worker that blocks keeps its slot.
        kept = sum(team.wish.maximum for team in self._teams if team.weight and team.queue.blocks)
        world.size_pool(kept + self._rng.randint(2, 4))
        for team in self._teams:
            falls_back = self._canaries.proven(team).startswith("good")
            if not team.wish.image.startswith(("good", *(_CAUGHT if falls_back else ()))):
                team.ask(image="good-mended")
            team.queue.push(2)

        def left(team):
            if not self._canaries.proven(team).startswith("good") and _is_bad(team.wish.image):
                team.ask(image="good-mended")
            queue = team.queue
            return not team.per_window and queue.waiting + queue.held and f"{queue.waiting} wait"

        messages = sum(team.queue.waiting for team in self._teams)
        await self._until("a queue did not drain", left, _RECOVERY_S + _PER_MESSAGE_S * messages)

    async def _prove(self):
        for team in list(self._teams):
            team.ask(image="good-last")
            if self._canaries.proven(team) == "hung":
                self._facts.limits[HUNG] += 1
                team.ask(paused=True)
                self._delete(self._facts.unfinished(team))
                self._teams.remove(team)

        def left(team):
            if team.canary and self._canaries.proven(team) != "good-last":
                queue = team.queue
                # Only a counter or a checkpoint shows a message that a spare takes at once.
                shows = queue.tells == "everything" or queue.checkpoints or not queue.blocks
                queue.push((not queue.waiting + queue.held) * (1 if shows else 8))
                return f"{self._canaries.proven(team)} is"
            return None

        await self._until("a good template was not proven", left, _RECOVERY_S)

    async def _replace_spares(self):
        """These are made after the last take, so a checkpoint shows that they are idle."""
        teams = [t for t in self._teams if t.queue.blocks and t.queue.checkpoints and t.wish.spares]
        if not teams:
            return
        began_at = elapsed()

        def busy(team):
            queue = team.queue
            unread = queue.state != "up" or not queue.answers or queue.answers[-1].at < began_at
            unsettled = unread or not self._facts.was_sound(elapsed())
            return team in teams and (queue.waiting or queue.held or unsettled)

        await self._until("a queue did not drain", busy, _RECOVERY_S)
        await asyncio.sleep(5)
        for team in teams:
            self._delete(self._facts.unfinished(team))

        def lacking(team):
            up = [job for job in self._facts.unfinished(team) if job.life.runs]
            return team in teams and len(up) < min(team.wish.spares, team.wish.maximum)

        await self._until("spares were not made", lacking, _RECOVERY_S)
        for team in teams:
            team.ask(image="good-spare")

        def left(team):
            images = [job.image for job in self._facts.unfinished(team)]
            if team not in teams:
                return None
            return (
                "good-spare" not in images if team.canary else {*images} != {"good-spare"}
            ) and (f"of {images}")

        await self._until("outdated spares stay", left, _TIDY_S)
        before = len(self._facts.jobs)
        await asyncio.sleep(45)
        made = list(self._facts.jobs.values())[before:]
        if again := [j for j in made if j.team in teams and j.image != "good-spare"]:
            self._facts.breach("cycle", f"spares of the old template come back: {_names(again)}")

    async def _fill(self):
        """Some window gets all of its Jobs."""
        since = elapsed() // WINDOW_S * WINDOW_S

        def left(team):
            windows = [
                job.stored_at // WINDOW_S
                for job in self._facts.jobs.values()
                if job.team is team and job.sender and job.stored_at >= since
            ]
            return max(map(windows.count, windows), default=0) < team.per_window

        await self._until("no window got its Jobs", left, 3 * WINDOW_S)

    async def _until(self, rule, left, seconds):
        """`left` gives what is still wrong with a team, if anything is."""
        deadline = elapsed() + seconds
        while not self._facts.breaches:
            if not (wrong := {team.name: what for team in self._teams if (what := left(team))}):
                return
            if elapsed() > deadline:
                plans = [r.plan for o in self._world.operators for r in o.process.reports()]
                said = [(plan.reason, plan.limit, plan.canary) for plan in plans]
                self._facts.breach(rule, f"{wrong}: {said}")
            await asyncio.sleep(5)
            self._help()

    def _help(self):
        """Kueue admits Jobs, and a person ends those that hang or can never start."""
        world = self._world
        if not world.server.suspends:
            for job in [job for job in world.unfinished() if job["spec"].get("suspend")]:
                world.controllers.admit(job)
        for team in self._teams:
            self._delete(
                job
                for job in self._facts.unfinished(team)
                if (job.image.startswith("hung") and job.life.runs)
                or (job.image in _CAUGHT and (job.life.evicted or not job.sender))
            )

    def _delete(self, jobs):
        for job in list(jobs):
            self._world.controllers.delete_job(self._world.store.objects["jobs"][job.name])

    def _unplaced(self, team):
        suspended = {uid_of(job) for job in self._world.unfinished() if job["spec"].get("suspend")}
        return [
            job
            for job in self._facts.unfinished(team)
            if job.sender and job.life.placed_at == math.inf and not job.life.evicted
            if job.uid not in suspended
        ]


def _is_bad(image):
    return not image.startswith("good")


def _names(jobs):
    return ", ".join(job.name for job in jobs)
