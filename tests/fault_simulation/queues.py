"""A queue, and the trigger that reads it."""

import asyncio

from jobtide.triggers.errors import TriggerError
from jobtide.triggers.reading import Reading

READ_DEADLINE_S = 10
TELLS = ("waiting", "total", "everything")


class Queue:
    def __init__(self, tells="total"):
        self.tells = tells
        self.waiting = self.held = self.taken = self.done = 0
        self.state = "up"
        """Or `down`, or `hung`."""
        self.latency_s = 0.001
        self.min_interval_s = 0.25
        self.confirms = tells == "waiting"
        """As a Redis list does."""
        self.reads = self.confirmations = 0
        self.sources = []

    def push(self, count=1):
        self.waiting += count
        self.signal()

    def take(self):
        if not self.waiting:
            return False
        self.held, self.taken = self.held + 1, self.taken + 1
        self.push(-1)
        return True

    def release(self, *, done):
        self.held -= 1
        self.done += done
        self.push(not done)

    def signal(self):
        for source in self.sources:
            if source.signal and self.state == "up":
                source.signal()

    def reading(self):
        count = self.waiting + (self.held if self.tells == "total" else 0)
        more = {"waiting": self.waiting, "held": self.held, "taken": self.taken}
        return Reading(
            count=count,
            target=1,
            active=count > 0,
            includes_held=self.tells == "total",
            **(more if self.tells == "everything" else {}),
        )


class OpenTrigger:
    endpoint = "queue.test:6379"
    scaler_name = wakeup = ""
    warnings = ()
    _last = None

    def __init__(self, queue, name, signal, changed):
        self._queue, self.metric_name, self.signal = queue, name, signal
        self.min_interval_s, self.credentials_changed = queue.min_interval_s, changed
        queue.sources.append(self)

    async def read(self):
        queue = self._queue
        queue.reads += 1
        if queue.state == "hung":
            await asyncio.sleep(READ_DEADLINE_S)
            raise TriggerError(f"{self.endpoint}: no answer in time")
        reading = queue.reading()
        await asyncio.sleep(queue.latency_s)
        if queue.state == "down":
            raise TriggerError(f"{self.endpoint}: connection refused")
        self._last = reading
        return reading

    @property
    def confirming(self):
        return self if self._queue.confirms and self._queue.state != "hung" else None

    def confirm(self, done):
        queue = self._queue
        queue.reads += 1
        queue.confirmations += 1
        stands = queue.state == "up" and queue.reading() == self._last
        asyncio.get_running_loop().call_later(queue.latency_s, done, stands)

    async def aclose(self):
        self._queue.sources.remove(self)
