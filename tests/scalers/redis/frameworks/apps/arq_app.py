"""`add COUNT DELAY` queues jobs that never end. `work COUNT` takes that many at a time."""

import asyncio
import os
import sys

import arq
from arq.connections import RedisSettings

REDIS, QUEUE = RedisSettings.from_dsn(os.environ["REDIS_URL"]), os.environ["QUEUE"]


async def hold(_):
    await asyncio.Event().wait()


async def add(count, delay):
    pool = await arq.create_pool(REDIS, default_queue_name=QUEUE)
    for _ in range(int(count)):
        await pool.enqueue_job("hold", _defer_by=float(delay))
    await pool.aclose()


async def work(count):
    options = {"redis_settings": REDIS, "max_jobs": int(count), "poll_delay": 0.05}
    await arq.Worker([hold], queue_name=QUEUE, **options).async_run()


asyncio.run({"add": add, "work": work}[sys.argv[1]](*sys.argv[2:]))
