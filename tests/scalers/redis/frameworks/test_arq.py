from pathlib import Path

import pytest

from tests.scalers.redis.frameworks.harness import FrameworkHarness, kill
from tests.support.programs import from_pypi

APP = Path(__file__).parent / "apps/arq_app.py"


class Arq(FrameworkHarness):
    type = "arq"

    async def add(self, n, delay=0):
        await self.run(from_pypi("arq==0.28.0"), APP, "add", str(n), str(delay))

    async def take(self, n):
        return await self.spawn(from_pypi("arq==0.28.0"), APP, "work", str(n))


@pytest.fixture
def kind():
    return Arq


async def test_a_job_is_followed_from_its_delay_to_a_second_worker(queue):
    watch = queue.watch()
    await watch.until(0, 0)
    await queue.add(2, delay=3600)
    await queue.add(1, delay=1)
    await watch.until(1, 0)
    worker = await queue.take(3)
    first = await watch.until(0, 1)
    assert first.holders is None

    await kill(worker)
    [job] = queue.data.run("ZRANGE", queue.name, 0, 0)
    assert queue.data.run("PEXPIRE", f"arq:in-progress:{job}", 200)
    await watch.until(1, 0)
    await queue.take(3)
    assert (await watch.until(0, 1)).checkpoint not in (None, first.checkpoint)


async def test_a_long_queue_is_counted_in_full(queue):
    with queue.data.client() as client:
        client.zadd(queue.name, {f"{queue.name}-{n}": n + 1 for n in range(5000)})
        client.set(f"arq:in-progress:{queue.name}-999", 1)
    assert not (await queue.watch().until(4999, 1)).blind_spot
