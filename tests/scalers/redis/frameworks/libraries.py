"""Celery, RQ and BullMQ themselves, as producers and as workers."""

import asyncio
import json
from typing import ClassVar

from tests.scalers.redis.frameworks.harness import FrameworkHarness
from tests.support.examples import ROOT
from tests.support.programs import from_npm, from_pypi, node_path

_RUN_PYTHON_LINES = """
import sys
for line in sys.stdin:
    exec(line)
    print("done", flush=True)
"""
_CELERY = """
import json, os
from worker import app, handle
app.conf.task_default_queue = os.environ["QUEUE"]
app.conf.update(json.loads(os.environ["CONFIG"]))
"""
_RQ = """
import os, redis, rq, rq.suspension
from datetime import timedelta
connection = redis.from_url(os.environ["REDIS_URL"])
queue = rq.Queue(os.environ["QUEUE"], connection=connection)
"""
_BULLMQ = """
const { Queue, Worker } = require("bullmq");
const options = { connection: { url: process.env.REDIS_URL }, prefix: process.env.PREFIX };
const queue = new Queue(process.env.QUEUE, options);
const hang = (more) => new Worker(queue.name, () => new Promise(() => {}), { ...options, ...more });
"""
_RUN_NODE_LINES = """
(async () => {
  for await (const line of require("node:readline").createInterface(process.stdin)) {
    await eval(`(async () => { ${line} })()`);
    console.log("done");
  }
})();
"""


def python():
    return from_pypi("celery[redis]==5.7.0", "rq==3.1.0")


class Library(FrameworkHarness):
    """Its tasks are those of the worker in examples/."""

    _producer = None

    @property
    def example(self):
        return ROOT / "examples" / self.type

    @property
    def env(self):
        return {"PYTHONPATH": str(self.example)}

    async def do(self, line):
        """Runs a line in a producer, which stays up for the test."""
        self._producer = self._producer or await self.spawn(*self.producer(), **self.env)
        self._producer.stdin.write(f"{line}\n".encode())
        assert await asyncio.wait_for(self._producer.stdout.readline(), 60) == b"done\n"

    def example_worker(self):
        return [str(python()), str(self.example / "worker.py")]

    async def work_once(self):
        """What the example's worker did."""
        return events_in(await self.run(*self.example_worker(), **self.env))


def events_in(log):
    starts = ("started ", "finished ", "the queue is empty")
    return [line for line in log.splitlines() if line.startswith(starts)]


class Celery(Library):
    type = "celery"
    keys: ClassVar = {"acksLate": "true"}
    config: ClassVar = {}
    """Celery's own settings, for producers and for `take`."""

    @property
    def env(self):
        return super().env | {"CONFIG": json.dumps(self.config), "VISIBILITY_TIMEOUT": "3600"}

    def producer(self):
        return python(), "-c", _CELERY + _RUN_PYTHON_LINES

    async def add(self, n, *, name="task", seconds=99, delay_s=None, **options):
        """A number is added to each name."""
        options |= {"countdown": delay_s}
        task = f"handle.apply_async((f'{name}{{n}}', {seconds}), **{options})"
        await self.do(f"for n in range({n}): {task}")

    async def take(self, n, *flags):
        """`celery worker`, with a prefetch of n."""
        arguments = ["worker", "-c1", f"--prefetch-multiplier={n}", "--without-mingle", *flags]
        code = f"{_CELERY}app.worker_main({arguments})"
        return await self.spawn(python(), "-c", code, **self.env, C_FORCE_ROOT="1")


class Rq(Library):
    type = "rq"

    @property
    def env(self):
        return super().env | {"RQ_KEY_PREFIX": self.keys.get("keyPrefix", "rq")}

    def producer(self):
        return python(), "-c", _RQ + _RUN_PYTHON_LINES

    async def add(self, n, *, name="task", seconds=99, delay_s=None, retries=0):
        verb = f"enqueue_in(timedelta(seconds={delay_s}), " if delay_s else "enqueue("
        retry = f"rq.Retry({retries})" if retries else None
        job = f"queue.{verb}'worker.handle', f'{name}{{n}}', {seconds}, retry={retry})"
        await self.do(f"for n in range({n}): {job}")

    async def take(self, n, **options):
        code = f"{_RQ}rq.Worker([queue], connection=connection).work(**{options})"
        return [await self.spawn(python(), "-c", code, **self.env) for _ in range(n)]


class BullMq(Library):
    type = "bullmq"

    @property
    def env(self):
        modules = from_npm("bullmq@6.9.0", "ioredis@5.8.2")
        prefix = self.keys.get("keyPrefix", "bull")
        return {"PATH": node_path(), "NODE_PATH": str(modules), "PREFIX": prefix}

    def producer(self):
        return "node", "-e", _BULLMQ + _RUN_NODE_LINES

    def example_worker(self):
        return ["node", str(self.example / "worker.js")]

    async def add(self, n, *, name="task", seconds=99, delay_s=0, **options):
        options = json.dumps(options | {"delay": delay_s * 1000})
        job = f"queue.add('job', {{name: '{name}' + n, seconds: {seconds}}}, {options})"
        await self.do(f"for (let n = 0; n < {n}; n++) await {job}")

    async def take(self, n, **options):
        code = f"{_BULLMQ}hang({json.dumps(options | {'concurrency': n})})"
        return await self.spawn("node", "-e", code, **self.env)
