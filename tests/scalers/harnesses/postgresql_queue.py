"""The type postgresql-queue, on River's tables as its migrations describe them."""

import json
import socket

from tests.scalers.harnesses.databases import Database
from tests.support.databases import HOST, USER


class FrameworkQueue(Database):
    """A queue of a framework. Its schema has the queue's name."""

    server = "postgres_server"
    includes_held = True
    tells_held = True

    framework = None
    holder = None
    """What the names of this machine's workers start with, if the framework keeps them."""

    async def start(self):
        self.port = self.server.port
        self.schema = self.name
        await self.install()

    def metadata(self, port):
        server = {"host": HOST, "port": port, "userName": USER, "dbName": "postgres"}
        queue = {"framework": self.framework, "queueName": self.name, "schema": self.schema}
        return server | queue | {"sslmode": "disable"}

    def sql(self, statement):
        return self.server.sql(f"set search_path = {self.schema}; {statement}")

    async def add(self, n, delay=0, queue=None):
        raise NotImplementedError

    async def abandon(self):
        """The workers died two hours ago."""
        raise NotImplementedError


class River(FrameworkQueue):
    type = "postgresql-queue"
    framework = "river"
    holder = socket.gethostname()

    async def install(self):
        self.sql(f"""
            create schema {self.schema};
            create type river_job_state as enum (
                'available', 'cancelled', 'completed', 'discarded', 'pending', 'retryable',
                'running', 'scheduled'
            );
            create table river_job (
                id bigserial primary key, kind text not null, queue text not null,
                state river_job_state not null, priority smallint not null default 1,
                scheduled_at timestamptz not null default now(), finalized_at timestamptz,
                attempt smallint not null default 0, max_attempts smallint not null,
                attempted_at timestamptz, attempted_by text[], args jsonb not null default '{{}}'
            );
            create index on river_job (state, queue, priority, scheduled_at, id);
            create table river_queue (
                name text primary key, paused_at timestamptz, updated_at timestamptz not null
            );
            create unlogged table river_leader (
                leader_id text not null, elected_at timestamptz not null,
                expires_at timestamptz not null
            )
        """)

    async def add(self, n, delay=0, queue=None):
        queue, state = queue or self.name, "scheduled" if delay else "available"
        self.sql(f"""
            insert into river_job (kind, queue, state, max_attempts, priority, scheduled_at, args)
            select 'k', '{queue}', '{state}', 25, 1 + i % 4, now() + '{delay} s', '{{}}'
            from generate_series(1, {n}) as i;
            select pg_notify('{self.schema}.river_insert', '{json.dumps({"queue": queue})}')
            where {delay} = 0
        """)

    async def take(self, n):
        self.sql(f"""
            update river_job set state = 'running', attempt = attempt + 1, attempted_at = now(),
                attempted_by = array['earlier', '{self.holder}_2026_01_02T03_04_05_000006']
            where id in (
                select id from river_job
                where queue = '{self.name}' and state in ('available', 'scheduled', 'retryable')
                    and scheduled_at <= now()
                limit {n}
            )
        """)

    async def abandon(self):
        self.sql("update river_job set attempted_at = attempted_at - interval '2 h'")

    async def pause(self):
        columns = "name, paused_at, updated_at"
        self.sql(f"insert into river_queue ({columns}) values ('{self.name}', now(), now())")
