# ruff: noqa: F811
import contextlib
import time

import pytest

from jobtide.runtime import retry
from jobtide.scalers.common import sharing
from jobtide.scalers.github import app as github_app
from jobtide.scalers.github import client as github_api
from tests.scalers.relay import Relay
from tests.support.brokers import RabbitServer
from tests.support.databases import MongoServer, MySqlServer, PostgresServer
from tests.triggers.conftest import logs, serve, triggers  # noqa: F401


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """Starts `make(folder)`, a context manager, on first use, and keeps it for the run."""
    started = {}
    with contextlib.ExitStack() as stack:

        def get(make):
            if make not in started:
                started[make] = stack.enter_context(make(tmp_path_factory.mktemp("server")))
            return started[make]

        yield get


@pytest.fixture
def server(kind, request, shared_server):
    """`kind` is a Harness class, given as a parameter or a fixture."""
    if isinstance(kind.server, str):
        return request.getfixturevalue(kind.server)
    return kind.server and shared_server(kind.server)


@pytest.fixture
async def queue(kind, server, triggers, tmp_path):
    harness = kind(server, triggers, tmp_path)
    async with harness.stack, contextlib.aclosing(triggers):
        await harness.start()
        yield harness


@pytest.fixture
async def relay(queue):
    async with contextlib.aclosing(Relay(queue.port)) as made:
        yield made


@pytest.fixture(scope="session")
def postgres_server(authority):
    with PostgresServer(authority) as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server(tmp_path_factory, authority):
    with MySqlServer(tmp_path_factory.mktemp("mysql"), authority) as server:
        yield server


@pytest.fixture(scope="session")
def mongo_server(tmp_path_factory, authority):
    with MongoServer(tmp_path_factory.mktemp("mongo"), authority) as server:
        yield server


@pytest.fixture(scope="session")
def rabbit_server(tmp_path_factory, authority):
    with RabbitServer(tmp_path_factory.mktemp("rabbit"), authority) as server:
        yield server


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
    for module in (retry, sharing, github_api, github_app):
        monkeypatch.setattr(module, "monotonic", lambda: time.monotonic() + passed[0])

    def move_on(seconds):
        passed[0] += seconds

    return move_on
