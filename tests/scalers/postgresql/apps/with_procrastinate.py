"""A Procrastinate application. `tests.scalers.postgresql.frameworks.App` says how it is run."""

import asyncio
import json
import sys

import procrastinate
import psycopg

url, schema, queue = sys.argv[1:]
options = {"options": f"-c search_path={schema}"}
app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url, kwargs=options))
workers = []


@app.task(name="hold")
async def hold():
    await asyncio.Event().wait()


async def install():
    psycopg.connect(url, autocommit=True).execute(f"create schema {schema}")
    await app.schema_manager.apply_schema_async()


async def add(n, delay=0, queue=queue, **more):
    task = hold.configure(queue=queue, schedule_in={"seconds": delay} if delay else None, **more)
    for _ in range(n):
        await task.defer_async()


async def work(n):
    worker = app.run_worker_async(queues=[queue], concurrency=n, install_signal_handlers=False)
    workers.append(asyncio.create_task(worker))


async def rescue():
    for job in await app.job_manager.get_stalled_jobs():
        await app.job_manager.retry_job(job)


async def main():
    async with app.open_async():
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, arguments = json.loads(line)
            await globals()[name](**arguments)
            print("done", flush=True)


asyncio.run(main())
