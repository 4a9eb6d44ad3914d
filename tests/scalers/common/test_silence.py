"""A server that falls silent on an open connection, as after a failover."""

import asyncio

import pytest

from jobtide.api.policy import Policy
from tests.scalers.harnesses import brokers, databases, external
from tests.scalers.mongodb.direct import DirectMongoDb
from tests.support.databases import HOST
from tests.support.waiting import aeventually
from tests.triggers.kit import count, failure

DRIVERS = ("aiormq", "asyncpg", "grpclib", "jobtide", "pymongo")

KINDS = [brokers.Beanstalkd, brokers.RabbitAmqp, external.ExternalPush]
KINDS += [databases.PostgreSql, databases.MySql, DirectMongoDb]


def drivers_tasks():
    frames = (frame for task in asyncio.all_tasks() for frame in task.get_stack(limit=1))
    return {f for f in frames if f.f_globals.get("__name__", "").startswith(DRIVERS)}


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=kind.marks) for kind in KINDS])
async def test_it_is_reported_and_outlived_and_nothing_is_left_behind(queue, relay):
    queue.triggers.policy = Policy(timeout_s=1)
    workers = drivers_tasks()
    await relay.up()
    source = queue.open({"timeout": "1s"}, port=relay.port, signal=lambda: None)
    await aeventually(lambda: count(source), 0)
    relay.swallows = True
    assert f"{HOST}:{relay.port}: no " in str(await failure(source))
    relay.swallows = False
    await aeventually(lambda: count(source), 0)
    relay.swallows = True
    await source.aclose()
    await aeventually(lambda: len(relay.clients), 0)
    await aeventually(lambda: drivers_tasks() - workers, set())
