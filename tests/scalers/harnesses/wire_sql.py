"""What the stand-ins for SQL Server and Cassandra share: a TCP server, and SQLite behind it."""

import asyncio
import contextlib
import sqlite3

from tests.scalers.harnesses.databases import Database
from tests.support.certs import Authority
from tests.support.databases import HOST


class WireSql(Database):
    """A subclass gives `talk`, which serves one connection and asserts what the spec demands."""

    async def start(self):
        self.authority = Authority(self.folder / "authority")
        self.tables = sqlite3.connect(":memory:", isolation_level=None)
        self.stack.callback(self.tables.close)
        self.tables.execute("attach ':memory:' as app")
        self.tables.execute("create table app.tasks (id integer primary key, state text)")
        self.faults = []
        self.stack.callback(self._check)
        self.port = await self.listen(self.talk)

    async def listen(self, talk, **options):
        async def serve(reader, writer):
            self.stack.callback(asyncio.current_task().cancel)
            with contextlib.closing(writer):
                try:
                    await talk(reader, writer)
                except (OSError, EOFError, asyncio.CancelledError):
                    pass
                except Exception as fault:
                    self.faults.append(fault)

        server = await asyncio.start_server(serve, HOST, 0, **options)
        self.stack.callback(server.close)
        return server.sockets[0].getsockname()[1]

    def _check(self):
        if self.faults:
            raise self.faults[0]

    def count(self, state):
        return f"SELECT COUNT(*) FROM app.tasks WHERE state = '{state}'"

    async def add(self, n):
        self.tables.executemany("insert into tasks (state) values (?)", [("new",)] * n)

    async def take(self, n):
        first = f"select id from tasks where state = 'new' limit {n}"
        self.tables.execute(f"update tasks set state = 'held' where id in ({first})")
