"""The base of the task frameworks' harnesses. Their own libraries make and take the tasks."""

import asyncio
import contextlib
import os
from typing import ClassVar

import psutil

from tests.scalers.harnesses import redis as plain
from tests.scalers.redis import servers
from tests.support.waiting import aeventually


class FrameworkHarness(plain.RedisList):
    """A subclass gives `type`, `add` and `take`. `self.data` is the server that has the keys."""

    type = None
    includes_held = True
    tells_held = True
    take = None
    keys: ClassVar = {}
    """More metadata, such as a prefix."""

    def metadata(self, port):
        return {"address": f"127.0.0.1:{port}", "queueName": self.name} | self.keys

    @property
    def url(self):
        return f"redis://:{servers.PASSWORD}@{self.data.address}/0"

    async def spawn(self, *command, **env):
        """A process with REDIS_URL and QUEUE. It and its children are killed after the test."""
        env = os.environ | {"REDIS_URL": self.url, "QUEUE": self.name} | env
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command, env=env, cwd=self.folder, stdin=pipe, stdout=pipe
        )
        self.stack.push_async_callback(kill, process)
        return process

    async def run(self, *command, **env):
        """The output of such a process, which must succeed."""
        process = await self.spawn(*command, **env)
        output, _ = await asyncio.wait_for(process.communicate(), 60)
        assert process.returncode == 0
        return output.decode()

    def watch(self, metadata=None):
        return Watch(self, metadata)


class Watch:
    """A trigger that, as in the operator, is read again only when it has signalled."""

    def __init__(self, queue, metadata):
        self.signals, self._read_at, self.reading = 0, -1, None
        self.source = queue.open(metadata, signal=self._signal)

    async def numbers(self):
        """Waiting and held."""
        if self._read_at < self.signals:
            self._read_at = self.signals
            self.reading = await self.source.read()
        return self.reading.waiting, self.reading.held

    async def until(self, waiting, held):
        await aeventually(self.numbers, (waiting, held))
        return self.reading

    def _signal(self):
        self.signals += 1


async def kill(process):
    """As when a node dies: nothing gets to clean up."""
    if process.returncode is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            parent.suspend()  # Or it could start a child that is missed and keeps its pipes open.
            for each in (parent, *parent.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
    await process.wait()
