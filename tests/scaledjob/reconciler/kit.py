"""One operator on the simulated cluster, and what a test asks of it."""

import asyncio
import contextlib

from jobtide.api.groups import PAUSED_ANNOTATION
from tests.fault_simulation.store import image_of, is_live
from tests.fault_simulation.world import World
from tests.support.manifests import redis_trigger, scaled_job


class Bench(World):
    """Pods run a second after their Job is made, take a message a second later, and keep it."""

    def __init__(self, group, **options):
        super().__init__(group=group)
        self.start(**options)
        self.queue = self.queues["work"]

    def add(self, *triggers, name="work", waiting=0, **spec):
        self.queues[name].push(waiting)
        triggers = triggers or [redis_trigger(list_name=name)]
        return self.create(scaled_job(*triggers, name=name, group=self.group, **spec))

    async def restart(self, **options):
        await self.stop()
        self.start(**options)

    async def stop(self):
        await self.kill(self.operator)

    def start(self, **options):
        self.operator = self.start_operator(**options)
        self.link = self.operator.link

    def pause(self, subject, value="true"):
        self.edit(subject, annotations={PAUSED_ANNOTATION: value})

    def fail(self, action, fault):
        self.link.fault = lambda request: fault if request.action == action else None

    def heal(self):
        self.link.fault = lambda request: None

    def sent(self, action):
        return [request for request in self.link.requests if request.action == action]

    def writes(self):
        sent = (r for r in self.link.requests if r.method != "GET")
        return [r.action for r in sent if not r.action.startswith("TRY")]

    def images(self):
        return [image_of(job["spec"]["template"]["spec"]) for job in self.unfinished()]

    def pods(self):
        return list(filter(is_live, self.store.all("pods")))

    def events(self, reason=None):
        """The messages of the events with this reason, or else every event's reason."""
        if reason:
            return [event["message"] for event in self.server.events if event["reason"] == reason]
        return [event["reason"] for event in self.server.events]


@contextlib.asynccontextmanager
async def running(group="jobtide.sh", **options):
    bench = Bench(group, **options)
    await asyncio.sleep(1)
    try:
        yield bench
    finally:
        for operator in list(bench.operators):
            await bench.kill(operator)


def condition(subject, kind):
    return next(c for c in subject["status"]["conditions"] if c["type"] == kind)


def state(subject, kind):
    found = condition(subject, kind)
    return found["status"], found["reason"]
