"""The operator's whole process, with its Lease and its feeds, on a simulated cluster."""

import asyncio
import contextlib
import functools
from types import SimpleNamespace
from unittest import mock

from jobtide.api.groups import GROUPS
from jobtide.api.policy import Policy
from jobtide.controller.context import ControllerContext
from jobtide.operator import process
from jobtide.scaledjob.kube.backend import KubeBackend
from tests.fault_simulation.link import Link
from tests.fault_simulation.store import NAMESPACE
from tests.fault_simulation.virtual_time import clock, elapsed


def simulated(open_trigger):
    """A context in which operators have the virtual clock and these triggers."""
    return mock.patch.multiple(
        process,
        time=SimpleNamespace(time=clock),
        ControllerContext=functools.partial(ControllerContext, clock=clock),
        KubeBackend=functools.partial(KubeBackend, clock=clock),
        opening=lambda *_: contextlib.nullcontext(open_trigger),
    )


class WholeOperator:
    def __init__(self, world, elects):
        self.link = Link(world.store, world.server, world.rng, world.group)
        lease = (NAMESPACE, "jobtide") if elects else None
        options = process.Options(policy=Policy(), groups=tuple(GROUPS), lease=lease)
        self.process = process.Operator(self.link, options)
        self._task = asyncio.create_task(self.process.run())

    @property
    def serves(self):
        return self.process.ready and self.link.frozen_until <= elapsed()

    @property
    def term(self):
        """Stands for one unbroken time as the leader. None for a standby."""
        return self.process._controller if self.link.may_write() and not self.link.closed else None

    async def stop(self, *, gently):
        """What it has sent still reaches the server. Stopped `gently`, it gives up the Lease."""
        self.link.closed = not gently
        await end(self._task)
        self.link.closed = True


async def end(task):
    """Raises what it may have failed with."""
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task
