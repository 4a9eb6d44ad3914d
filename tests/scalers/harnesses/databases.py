"""PostgreSQL, MySQL and MongoDB, each with a table of work."""

from typing import ClassVar

import pytest

from tests.scalers.harness import Harness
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

    def metadata(self, port):
        server = {"host": HOST, "port": port, "userName": USER, "dbName": "postgres"}
        return server | {"sslmode": "disable", "query": self.count("new"), "targetQueryValue": 1}


class MySql(Sql):
    type = "mysql"
    marks = pytest.mark.slow
    server = "mysql_server"

    def metadata(self, port):
        server = {"host": HOST, "port": port, "username": USER, "dbName": DATABASE}
        return server | {"query": self.count("new"), "queryValue": 1}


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
