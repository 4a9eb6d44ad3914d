import time
from pathlib import Path

import pytest

from tests.scalers.harnesses.redis import InCluster
from tests.scalers.redis.frameworks.harness import FrameworkHarness
from tests.support.programs import from_apt, program
from tests.support.servers import RedisServer
from tests.triggers.kit import count

APP = Path(__file__).parent / "apps/laravel_app.php"
CACHE = "laravel-database-laravel-cache-illuminate"
pytestmark = pytest.mark.slow


class Laravel(FrameworkHarness):
    """Debian's Laravel has no pauses, so the tests write those as version 13 does."""

    type = "laravel"
    marks = (pytest.mark.slow,)

    async def app(self, *words, **env):
        root = from_apt("php-cli", "php-laravel-framework", "php-nrk-predis")
        php, mbstring = (
            next(path for top in (root, Path("/")) for path in top.glob(pattern))
            for pattern in ("usr/bin/php[0-9]*", "usr/lib/php/*/mbstring.so")
        )
        libraries = ":".join(map(str, root.glob("usr/lib/*-linux-*")))
        include = f"include_path={root}/usr/share/php:/usr/share/php"
        usual = {"REDIS_PREFIX": "laravel-database-", "RETRY_AFTER": "90"}
        command = php, "-n", "-d", include, "-d", f"extension={mbstring}", APP, *map(str, words)
        await self.run(*command, LD_LIBRARY_PATH=libraries, **usual | env)

    async def add(self, n, delay=0, **env):
        await self.app("add", n, delay, **env)

    async def take(self, n, **env):
        await self.app("work", n, **env)


@pytest.fixture
def kind():
    return Laravel


async def test_a_job_is_followed_from_its_delay_to_a_second_worker(queue):
    watch = queue.watch()
    await watch.until(0, 0)
    await queue.add(2, delay=3600)
    await queue.add(1, delay=1)
    await watch.until(1, 0)
    await queue.take(1)
    await watch.until(0, 1)

    reserved = f"laravel-database-queues:{queue.name}:reserved"
    queue.data.run(
        "ZADD", reserved, int(time.time()) + 1, *queue.data.run("ZRANGE", reserved, 0, 0)
    )
    await watch.until(1, 0)
    await queue.take(1)
    await watch.until(0, 1)


async def test_the_usual_prefixes_need_no_key_and_another_is_asked_for(queue):
    await queue.add(4, REDIS_PREFIX="shop-database-")
    assert "keyPrefix" in (await queue.watch().until(0, 0)).blind_spot
    for prefix in ("", "laravel_database_"):
        await queue.add(1, REDIS_PREFIX=prefix)
    assert not (await queue.watch().until(2, 0)).blind_spot
    assert await count(queue.open({"keyPrefix": "shop-database-"})) == 4


@pytest.mark.parametrize("pause", ["queues:paused", "queue:paused:redis:{}"])
async def test_a_paused_queue_has_nothing_waiting(queue, pause):
    await queue.add(2)
    watch = queue.watch()
    await watch.until(2, 0)
    with queue.data.client(db=1) as cache:
        cache.set(f"{CACHE}:{pause.format(queue.name)}", "b:1;")
        await watch.until(0, 0)
        cache.pexpire(f"{CACHE}:{pause.format(queue.name)}", 200)
    await watch.until(2, 0)


async def test_the_cache_can_be_elsewhere(queue):
    await queue.add(1)
    queue.data.run("SET", f"laravel-database-c:illuminate:queue:paused:jobs:{queue.name}", "b:1;")
    cache = {"cachePrefix": "c:", "connectionName": "jobs", "cacheDatabaseIndex": 0}
    assert await count(queue.open(cache)) == 0
    reading = await queue.watch(cache | {"cacheDatabaseIndex": 99}).until(1, 0)
    assert "cacheDatabaseIndex" in reading.blind_spot


@pytest.mark.parametrize("kind", [type("InCluster", (InCluster, Laravel), {})])
@pytest.mark.parametrize(
    ("prefix", "given", "stored"),
    [("a-", "Q", "{Q}"), ("a-", "{Q}", "{Q}"), ("{a}", "Q", "{Q}"), ("{a}", "Q", "Q")],
)
async def test_each_way_to_keep_a_queue_in_one_slot_is_read(queue, prefix, given, stored):
    given, stored = (name.replace("Q", queue.name) for name in (given, stored))
    watch = queue.watch({"keyPrefix": prefix, "queueName": given, "cachePrefix": "c-"})
    await watch.until(0, 0)
    await queue.add(2, REDIS_PREFIX=prefix, QUEUE=stored)
    await watch.until(2, 0)
    queue.data.run("SET", f"{prefix}c-illuminate:queue:paused:redis:{given}", "b:1;")
    await watch.until(0, 0)


async def test_redis_6_is_not_taken_for_a_cluster(triggers, tmp_path):
    server = RedisServer(tmp_path)
    server.command[0] = program("redis-server@6.2")
    with server, server.client() as client:
        client.rpush("queues:mail", "{}")
        reading = await triggers.read("laravel", {"address": server.address, "queueName": "mail"})
    assert reading.waiting == 1
