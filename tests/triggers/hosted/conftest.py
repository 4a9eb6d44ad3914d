import contextlib
import time
import types

import pytest

from jobtide.scalers.common import quota, sharing
from jobtide.scalers.github import app as github_app
from jobtide.scalers.github import client as github_api


@pytest.fixture
async def stand_in(triggers, shared_server, tmp_path):
    """Starts a stand-in of the given class."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(kind):
            harness = kind(kind.server and shared_server(kind.server), triggers, tmp_path)
            await stack.enter_async_context(harness.stack)
            stack.push_async_callback(triggers.aclose)
            await harness.start()
            return harness

        yield start


@pytest.fixture
def pass_time(monkeypatch):
    """Moves on the clock of pauses, shared reads and tokens, but not the event loop's."""
    passed = [0.0]
    clock = types.SimpleNamespace(**vars(time))
    clock.monotonic = lambda: time.monotonic() + passed[0]
    for module in (quota, sharing, github_api, github_app):
        monkeypatch.setattr(module, "time", clock)

    def move_on(seconds):
        passed[0] += seconds

    return move_on
