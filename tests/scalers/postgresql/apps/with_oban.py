"""An application of Oban for Python, whose tables are those of Oban for Elixir."""

import asyncio
import json
import sys
import types

from psycopg_pool import AsyncConnectionPool

# It has no wheel, and Oban uses it only to record a task's result.
sys.modules["erlpack"] = types.ModuleType("erlpack")

import oban.schema  # noqa: E402

url, schema, queue = sys.argv[1:]
running = []


@oban.worker()
class Hold:
    async def process(self, job):
        await asyncio.Event().wait()


async def install(pool):
    async with pool.connection() as connection:
        await connection.execute(f"create schema {schema}")
    await oban.schema.install(pool, prefix=schema)


async def add(pool, n, delay=0, queue=queue, **more):
    more |= {"scheduled_in": delay} if delay else {}
    jobs = [Hold.new({}, queue=queue, **more) for _ in range(n)]
    await oban.Oban(pool=pool, prefix=schema).enqueue_many(jobs)


async def work(pool, n):
    lifeline = {"interval": 0.2, "rescue_after": 600}
    node = oban.Oban(pool=pool, prefix=schema, queues={queue: n}, lifeline=lifeline)
    running.append(await node.start())


async def main():
    async with AsyncConnectionPool(url, min_size=1, max_size=4, open=False) as pool:
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, arguments = json.loads(line)
            await globals()[name](pool, **arguments)
            print("done", flush=True)


asyncio.run(main())
