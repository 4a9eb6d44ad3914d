"""Counts and wake-ups follow the keys to a replica that takes over."""

import pytest

from tests.scalers.redis import servers
from tests.support.process import free_port
from tests.support.waiting import aeventually
from tests.triggers.kit import count

pytestmark = pytest.mark.slow
KEYS = {"celery": "{q}q", "rq": "{q}:queue:q", "bullmq": "{q}:q:wait"}


async def follow(triggers, metadata, login, old, new, fail_over):
    """A trigger is read only when it has signalled or failed, as in the operator."""
    metadata |= {"queueName": "q", "keyPrefix": "{q}"}
    login |= {"password": servers.PASSWORD}
    news, found = set(KEYS), {}
    sources = {t: triggers.open(t, metadata, login, signal=lambda t=t: news.add(t)) for t in KEYS}

    async def counts():
        for type in list(news):
            news.remove(type)
            found[type] = await count(sources[type]), sources[type].endpoint
            if not isinstance(found[type][0], int | float):
                news.add(type)
        return set(found.values())

    def push(server):
        for key in KEYS.values():
            server.run("LPUSH", key, "a task")

    await aeventually(counts, {(0, old.address)})
    push(old)
    await aeventually(counts, {(1, old.address)})
    await aeventually(lambda: new.run("DBSIZE"), len(KEYS))
    await fail_over()
    await aeventually(lambda: new.run("ROLE")[0], "master")
    push(new)
    await aeventually(counts, {(2, new.address)})
    push(new)
    await aeventually(counts, {(3, new.address)})


async def test_sentinel_fails_over(triggers, tmp_path):
    with (
        servers.sentinel(tmp_path) as (sentinel, old),
        servers.Guarded(tmp_path, "--replicaof", old.host, old.port) as new,
        sentinel.client(password=servers.SENTINEL_PASSWORD) as client,
    ):

        def knows_the_replica():
            return any(r["master-link-status"] == "ok" for r in client.sentinel_slaves("main"))

        async def fail_over():
            # Otherwise Sentinel would learn of the replica only after 10 s.
            client.sentinel_remove("main")
            client.sentinel_monitor("main", old.host, old.port, 1)
            client.sentinel_set("main", "auth-pass", servers.PASSWORD)
            await aeventually(knows_the_replica)
            old.kill()
            client.sentinel_failover("main")

        metadata = {"addresses": sentinel.address, "sentinelMaster": "main"}
        login = {"sentinelPassword": servers.SENTINEL_PASSWORD}
        await follow(triggers, metadata, login, old, new, fail_over)


async def test_a_cluster_fails_over(triggers, tmp_path):
    options = "--cluster-enabled", "yes", "--cluster-port", (bus := free_port())
    with servers.cluster(tmp_path) as (seed, old), servers.Guarded(tmp_path, *options) as new:
        old.run("CONFIG", "SET", "repl-diskless-sync-delay", 0)
        for node in (seed, old):
            node.run("CLUSTER", "MEET", new.host, new.port, bus)
        owner = old.run("CLUSTER", "MYID")
        await aeventually(lambda: owner in new.run("CLUSTER", "NODES"))
        new.run("CLUSTER", "REPLICATE", owner)

        async def fail_over():
            new.run("CLUSTER", "FAILOVER")
            await aeventually(lambda: "state:ok" in new.run("CLUSTER", "INFO"))

        await follow(triggers, {"address": seed.address}, {}, old, new, fail_over)
