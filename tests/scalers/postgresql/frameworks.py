"""A queue of each framework but River: the real one if it installs, or else its tables."""

import asyncio
import json
import socket
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.scalers.harnesses.postgresql_queue import FrameworkQueue, River
from tests.support.databases import HOST, PASSWORD, USER
from tests.support.programs import from_conda_forge, from_npm, from_pypi
from tests.support.waiting import aeventually

APPS = Path(__file__).with_name("apps")
AGO = "- interval '2 h'"


class App(FrameworkQueue):
    """Runs a program of apps/, which is given a URL, a schema and a queue.

    Each line of its input names a function and its arguments, and is answered with `done`.
    """

    type = River.type
    marks = pytest.mark.slow
    process = None
    held = None
    """A query that counts the tasks that workers have taken."""

    def program(self):
        """The command and its environment."""
        raise NotImplementedError

    def command(self):
        command, env = self.program()
        url = f"postgresql://{USER}:{quote(PASSWORD, safe='')}@{HOST}:{self.port}/postgres"
        pairs = (f"{name}={value}" for name, value in env.items())
        return ["env", *pairs, *map(str, command), url, self.schema, self.name]

    async def tell(self, name, **arguments):
        if not self.process:
            self.process = await asyncio.create_subprocess_exec(
                *self.command(),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
            )
            self.stack.push_async_callback(self.kill)
        given = {key: value for key, value in arguments.items() if value is not None}
        self.process.stdin.write(json.dumps([name, given]).encode() + b"\n")
        assert await self.process.stdout.readline() == b"done\n"

    async def kill(self):
        process, self.process = self.process, None
        if process and process.returncode is None:
            process.kill()
            await process.communicate()

    async def install(self):
        await self.tell("install")

    async def add(self, n, delay=0, queue=None, **options):
        await self.tell("add", n=n, delay=delay, queue=queue, **options)

    async def take(self, n):
        before = int(self.sql(self.held))
        await self.tell("work", n=n)
        await aeventually(lambda: int(self.sql(self.held)), before + n)


class Procrastinate(App):
    framework = "procrastinate"
    held = "select count(*) from procrastinate_jobs where status = 'doing'"

    def program(self):
        python = from_pypi("procrastinate==3.10.0", "psycopg[binary]")
        return (python, APPS / "with_procrastinate.py"), {}

    async def abandon(self):
        await self.kill()
        self.sql(f"update procrastinate_workers set last_heartbeat = now() {AGO}")


class Oban(App):
    framework = "oban"
    holder = socket.gethostname()
    held = "select count(*) from oban_jobs where state = 'executing' and attempted_at > "
    held += "timezone('UTC', now()) - interval '1 h'"

    def program(self):
        # It needs a newer Python than jobtide does.
        prefix = from_conda_forge("python=3.12", "psycopg", "orjson")
        pure = from_pypi("oban==0.7.0", "psycopg-pool", "--no-deps", "--ignore-requires-python")
        [packages] = pure.parents[1].glob("lib/*/site-packages")
        return (prefix / "bin/python", APPS / "with_oban.py"), {"PYTHONPATH": str(packages)}

    async def abandon(self):
        await self.kill()
        self.sql(f"update oban_jobs set attempted_at = attempted_at {AGO}; truncate oban_leaders")


class PgBoss(App):
    framework = "pg-boss"
    held = "select count(*) from job where state = 'active' and started_on > now() - interval '1 h'"

    def program(self):
        node = from_conda_forge("nodejs=22") / "bin/node"
        return (node, APPS / "with_pg_boss.cjs"), {"NODE_PATH": str(from_npm("pg-boss@12.38.1"))}

    async def abandon(self):
        self.sql(f"update job set started_on = started_on {AGO}")


class Pgmq(App):
    framework = "pgmq"

    def program(self):
        return (from_pypi("pgmq==1.1.4"), APPS / "with_pgmq.py"), {}

    async def install(self):
        self.schema = "pgmq"
        self.held = f"select count(*) from q_{self.name} where read_ct > 0 and vt > now()"
        await super().install()

    def metadata(self, port):
        return super().metadata(port) | {"schema": "", "queueName": self.name.upper()}

    async def abandon(self):
        self.sql(f"update q_{self.name} set vt = vt {AGO} where read_ct > 0")


class SolidQueue(FrameworkQueue):
    """Its tables as its schema describes them."""

    type = River.type
    framework = "solid-queue"
    holder = socket.gethostname()
    now = "timezone('UTC', now())"

    async def install(self):
        made = "id bigserial primary key, created_at timestamp not null"
        job = f"{made}, job_id bigint not null unique"
        queued = f"{job}, queue_name varchar not null, priority int not null default 0"
        self.sql(f"""
            create schema {self.schema};
            create table solid_queue_jobs (
                {made}, updated_at timestamp not null, queue_name varchar not null,
                class_name varchar not null, concurrency_key varchar
            );
            create table solid_queue_ready_executions ({queued});
            create index on solid_queue_ready_executions (queue_name, priority, job_id);
            create table solid_queue_scheduled_executions ({queued}, scheduled_at timestamp);
            create index on solid_queue_scheduled_executions (scheduled_at, priority, job_id);
            create table solid_queue_blocked_executions (
                {queued}, concurrency_key varchar not null, expires_at timestamp not null
            );
            create index on solid_queue_blocked_executions (expires_at, concurrency_key);
            create table solid_queue_claimed_executions ({job}, process_id bigint);
            create table solid_queue_processes (
                {made}, kind varchar not null, name varchar not null, pid int not null,
                hostname varchar, last_heartbeat_at timestamp not null
            );
            create table solid_queue_pauses ({made}, queue_name varchar not null unique);
            create table solid_queue_semaphores (
                {made}, updated_at timestamp not null, key varchar not null unique,
                value int not null, expires_at timestamp not null
            );
            create index on solid_queue_semaphores (expires_at)
        """)

    async def add(self, n, delay=0, queue=None, key="", blocked=False):
        now, at = self.now, f"{self.now} + '{delay} s'"
        table, more = ("scheduled", {"scheduled_at": at}) if delay else ("ready", {})
        if blocked:
            table, more = "blocked", {"expires_at": at, "concurrency_key": "concurrency_key"}
        row = {"job_id": "id", "queue_name": "queue_name", "created_at": now} | more
        self.sql(f"""
            with job as (
                insert into solid_queue_jobs
                    (queue_name, class_name, concurrency_key, created_at, updated_at)
                select '{queue or self.name}', 'Job', nullif('{key}', ''), {now}, {now}
                from generate_series(1, {n}) returning *
            )
            insert into solid_queue_{table}_executions ({", ".join(row)})
            select {", ".join(row.values())} from job
        """)

    async def take(self, n):
        now = self.now
        self.sql(f"""
            with due as (
                delete from solid_queue_scheduled_executions where scheduled_at <= {now} returning *
            )
            insert into solid_queue_ready_executions (job_id, queue_name, created_at)
            select job_id, queue_name, {now} from due;
            with process as (
                insert into solid_queue_processes
                    (kind, name, pid, hostname, last_heartbeat_at, created_at)
                values ('Worker', random(), 1, '{self.holder}', {now}, {now}) returning id
            ), taken as (
                delete from solid_queue_ready_executions where id in (
                    select id from solid_queue_ready_executions
                    where queue_name = '{self.name}' limit {n}
                ) returning job_id
            )
            insert into solid_queue_claimed_executions (job_id, process_id, created_at)
            select job_id, process.id, {now} from taken, process
        """)

    async def abandon(self):
        self.sql(f"update solid_queue_processes set last_heartbeat_at = {self.now} {AGO}")

    async def pause(self):
        row = f"(queue_name, created_at) values ('{self.name}', now())"
        self.sql(f"insert into solid_queue_pauses {row}")
