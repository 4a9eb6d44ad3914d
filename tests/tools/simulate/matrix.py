"""Workers that misbehave, crossed with each kind of evidence and of noise.

A cell judges by what really happened in its world, never by what the planner believes.
"""

import argparse
import itertools
import math
import multiprocessing
import random
import sys

from msgspec.structs import replace

from jobtide.scaledjob.planner.jobs import Stuck
from jobtide.tools.simulate.arrivals import bursts, stream
from tests.tools.simulate.kit import EVIDENCE, Trial, gauge, scaled_job

NOISES = ("none", "flicker", "foreign writes", "other consumers", "restarts")
SUCCEEDING = ("healthy", "slow", "quick", "idle", "early-acknowledging", "looping")
BEHAVIOURS = (*SUCCEEDING, "crashing", "failing", "hung", "some hung", "poisoned")
CELLS = list(itertools.product(BEHAVIOURS, EVIDENCE, NOISES))

RUN_S = 700
TOO_MANY = 3

_TIMES = {
    "slow": {"boot_s": (40, 90)},
    "quick": {"boot_s": (3, 25), "work_s": (0.2, 2)},
    "looping": {"loops": True},
    "early-acknowledging": {"keeps": False},
    "poisoned": {"boot_s": (0, 4), "keeps": True},
}


class Cell(Trial):
    def __init__(self, behaviour, evidence, noise, seed=0, strategy="exact"):
        self.behaviour, self.noise = behaviour, noise
        self.chance = chance = random.Random(f"{behaviour} {evidence} {noise} {seed}")
        arrivals = chance.choice([bursts(10, 1, 0), bursts(6, 3, 50), stream(0.2, 150, seed)])
        job = scaled_job(strategy=strategy, pollingInterval=chance.choice([5, 30]))
        workers = {"work_s": (20, 80)} | _TIMES.get(behaviour, {})
        super().__init__(arrivals, gauge(evidence, read_gap_s=0.5), job, seed=seed, **workers)
        self.queue = self.queues[0]
        self.breaches = []
        self._excused = 0
        self._probes, self._takers = set(), set()
        self._worker_job = ""
        self._unexplained_since = math.inf
        self.operator.planned = self._judge
        take = self.queue.take
        self.queue.take = lambda *args, **more: self._took(take(*args, **more))
        getattr(self, f"_add_{noise.replace(' ', '_')}")()

    def worker(self, job):
        """Notes whose turn it is, so that each take is put down to its Job."""
        steps = getattr(self, f"_{self.behaviour.replace(' ', '_')}", super().worker)(job)
        try:
            while True:
                self._worker_job = job.name
                step = next(steps)
                self._worker_job = ""
                yield step
        except StopIteration as end:
            self._worker_job = ""
            return end.value

    def _idle(self, job):
        """Half of them succeed without a look at the queue."""
        if self.chance.random() < 0.5:
            return (yield from super().worker(job))
        yield 4
        return True

    def _hung(self, job):
        yield math.inf

    def _some_hung(self, job):
        """Those that start early hang, as in an outage of something that they need."""
        yield from self._hung(job) if self.clock.now < 20 else ()
        return (yield from super().worker(job))

    def _failing(self, job):
        yield 2
        return False

    def _crashing(self, job):
        """The kubelet starts the container again, at once and then ever later."""
        for restarts in itertools.count(1):
            yield 2
            why = Stuck("CrashLoop", "exits with 1", job.created_at) if restarts > 1 else None
            self.cluster.report(job.name, 0, running_since=None, restarts=restarts, stuck=why)
            yield min(10 * 2 ** (restarts - 2), 300) if why else 0
            self.cluster.report(job.name, 0, running_since=math.floor(self.clock.now))

    def _work(self, queue, messages):
        if self.behaviour != "poisoned" or messages[0] is not self.messages[0]:
            return (yield from super()._work(queue, messages))
        yield 0.2
        queue.release(messages, done=False)
        return False

    def _took(self, messages):
        if messages:
            self._takers.add(self._worker_job)
            self._unexplained_since = math.inf
        return messages

    def _now_and_then(self, action, mean_s):
        at = 0
        while (at := at + self.chance.expovariate(1 / mean_s)) < RUN_S:
            self.clock.at(at, action)

    def _add_none(self):
        pass

    def _add_flicker(self):
        """One reply in ten is 0, never two running, from a source that says that it may lag."""
        read, dipped_at = self.queue.read, [-math.inf]

        def flickering():
            reading = replace(read(), stale_s=5)
            if self.clock.now < dipped_at[0] + 40 or self.chance.random() > 0.1:
                return reading
            dipped_at[0] = self.clock.now
            zeros = {key: getattr(reading, key) and 0 for key in ("count", "waiting", "held")}
            return replace(reading, active=False, **zeros)

        self.queue.read = flickering

    def _add_foreign_writes(self):
        self._now_and_then(self.queue.touch, 3)

    def _add_other_consumers(self):
        def consume():
            if messages := self.queue.take(1, holder="stranger" * self.workers.keeps):
                # It leaves a Job over, and no count tells it from a take by a probe.
                self._excused += 1 + bool(self._probes - self._takers)
                self.done += 1
                if self.workers.keeps:
                    self.clock.after(10, lambda: self.queue.release(messages, done=True))

        self._now_and_then(consume, 60)

    def _add_restarts(self):
        self._now_and_then(self.operator.restart, 60)

    def _judge(self, plan):
        now, queue = self.clock.now, self.queue
        self.plans.append((now, plan))
        # A Job whose worker has taken is at work, or on its way out.
        unfinished = [name for name, job in self.cluster.jobs.items() if job.unfinished]
        live = [name for name in unfinished if not self._has_ended(name)]
        too_many = len(set(live) - self._takers) - len(queue.waiting)
        made = live[len(live) - len(plan.create) :] if plan.create else []
        self._probes.update(made[max(len(made) - too_many, 0) :] if too_many > 0 else ())
        allowed = TOO_MANY + len(self._probes & self._takers) + self._excused
        if made and too_many > allowed:
            self.breaches.append(f"{too_many} Jobs too many at {now:.0f} s, of {allowed} allowed")

        # A poll, a start and the grace, which may have learned to be two boots long.
        patience_s = 30 + 3 + max(30, 2 * self.workers.boot_s[1]) + 15
        if not queue.waiting or plan.stuck or plan.backoff or plan.limit or plan.unproven:
            self._unexplained_since = math.inf
        elif now - (since := min(self._unexplained_since, now)) > patience_s:
            self.breaches.append(f"work has waited since {since:.0f} s, and status names nothing")
        else:
            self._unexplained_since = since

    def _has_ended(self, name):
        pods = self.cluster.jobs[name].pods
        return bool(pods) and not any(pod.live for pod in pods)


def faults(behaviour, evidence, noise, seed=0):
    cell = Cell(behaviour, evidence, noise, seed).until(RUN_S)
    found = cell.breaches[:1]
    if behaviour in SUCCEEDING:
        default = Cell(behaviour, evidence, noise, seed, "default").until(RUN_S)
        if cell.done < default.done:
            found.append(f"{cell.done} done, against {default.done} under default")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="how many for each cell")
    runs = [(*cell, seed) for seed in range(parser.parse_args().seeds) for cell in CELLS]
    with multiprocessing.Pool() as pool:
        failed = [each for each in zip(runs, pool.starmap(faults, runs), strict=True) if each[1]]
    for run, found in failed:
        print(*run, "; ".join(found), sep=", ")
    print(f"{len(failed)} of {len(runs)} runs failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
