"""PostgreSQL, MySQL and MongoDB, each with a table of work."""

from typing import ClassVar
from urllib.parse import quote

import pytest

from tests.scalers.harness import Case, Harness
from tests.support.databases import DATABASE, HOST, PASSWORD, USER, MariaDbServer


class Database(Harness):
    wrong_password: ClassVar = {"password": "not-the-password"}

    def parameters(self, port):
        return {"password": PASSWORD}


class Sql(Database):
    async def start(self):
        self.port = self.server.port
        self.server.sql(f"create table {self.name} (id serial primary key, state varchar(9))")

    def count(self, state):
        return f"select count(*) from {self.name} where state = '{state}'"

    async def add(self, n):
        self.server.sql(f"insert into {self.name} (state) values " + ",".join(["('new')"] * n))

    async def take(self, n):
        first = f"select id from {self.name} where state = 'new' limit {n}"
        self.server.sql(
            f"update {self.name} set state = 'held' where id in (select id from ({first}) as f)"
        )


class PostgreSql(Sql):
    type = "postgresql"
    server = "postgres_server"
    parity_differences: ClassVar = {
        (
            "only jobtide asks query BEGIN * READ ONLY",
            "only jobtide asks query ROLLBACK",
        ): "The query runs in a read-only transaction, with a time limit.",
    }

    def metadata(self, port):
        server = {"host": HOST, "port": port, "userName": USER, "dbName": "postgres"}
        return server | {"sslmode": "disable", "query": self.count("new"), "targetQueryValue": 1}

    async def parity_cases(self):
        yield Case("activation", {"activationTargetQueryValue": 3, "targetQueryValue": 0.5})
        yield Case("a fraction", {"query": "select 2.5"})
        yield Case("null", {"query": "select null::int"}, fails=True)
        yield Case("no row", {"query": "select 1 where false"}, fails=True)
        parts = dict.fromkeys(["host", "port", "userName", "dbName", "sslmode"])
        url = f"postgresql://{USER}:{quote(PASSWORD, safe='')}@{HOST}:{self.port}/postgres"
        pairs = f"host={HOST} port={self.port} user={USER} password='{PASSWORD}' dbname=postgres"
        yield Case("a URL", parts, {"password": None, "connection": f"{url}?sslmode=disable"})
        from_env, env = {"connectionFromEnv": "C"}, {"C": f"{pairs} sslmode=disable"}
        yield Case("pairs in a variable", parts | from_env, {"password": None}, env=env)
        yield Case("TLS", {"sslmode": "require"})


class MySql(Sql):
    type = "mysql"
    marks = pytest.mark.slow
    server = "mysql_server"
    parity_differences: ClassVar = {
        tuple(
            f"only jobtide asks query {start}"
            for start in ("SET SESSION", "SHOW VARIABLES", "START TRANSACTION", "ROLLBACK")
        ): "The query runs in a read-only transaction, with limits on time and rows.",
    }

    def metadata(self, port):
        server = {"host": HOST, "port": port, "username": USER, "dbName": DATABASE}
        return server | {"query": self.count("new"), "queryValue": 1}

    async def parity_cases(self):
        yield Case("activation", {"activationQueryValue": 3, "queryValue": 0.5})
        yield Case("a fraction", {"query": "select 2.5"})
        yield Case("null", {"query": "select null"}, fails=True)
        yield Case("no row", {"query": "select 1 from dual where false"}, fails=True)
        parts = dict.fromkeys(["host", "port", "username", "dbName"])
        text = f"{USER}:{PASSWORD}@tcp({HOST}:{self.port})/{DATABASE}"
        yield Case("a string", parts, {"password": None, "connectionString": text})
        yield Case("a variable", {"passwordFromEnv": "P"}, {"password": None}, env={"P": PASSWORD})


class MariaDb(MySql):
    server = staticmethod(MariaDbServer)
    wrong_password = None


class MongoDb(Database):
    type = "mongodb"
    marks = pytest.mark.slow
    server = "mongo_server"
    redirects = True

    async def start(self):
        self.port = self.server.port
        self.collection = self.stack.enter_context(self.server.client())[DATABASE][self.name]

    def metadata(self, port):
        server = {"host": HOST, "port": port, "username": USER, "dbName": DATABASE}
        return server | {"collection": self.name, "query": '{"state": "new"}', "queryValue": 1}

    async def add(self, n):
        self.collection.insert_many({"state": "new"} for _ in range(n))

    async def take(self, n):
        for _ in range(n):
            self.collection.update_one({"state": "new"}, {"$set": {"state": "held"}})

    def parity_ports(self):
        """A lone server names no other."""
        return [self.port]

    async def parity_cases(self):
        yield Case("activation", {"activationQueryValue": 3, "queryValue": 2})
        since = '{"_id": {"$gt": {"$oid": "000000000000000000000000"}}}'
        yield Case("extended JSON", {"query": since})
        yield Case("no such collection", {"collection": "none"})
        yield Case("a bad query", {"query": '{"$none": 1}'}, fails=True)
        url = f"mongodb://{USER}:{quote(PASSWORD, safe='')}@{HOST}:{self.port}/{DATABASE}"
        parts = dict.fromkeys(["host", "port", "username"])
        yield Case("a string", parts, {"password": None, "connectionString": url})
