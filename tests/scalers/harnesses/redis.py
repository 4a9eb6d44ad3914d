from typing import ClassVar

from tests.scalers.harness import Case, Harness
from tests.scalers.redis import servers

WAKES = {"only jobtide asks CLIENT TRACKING": "Key tracking gives the wake-ups."}
LISTS = WAKES | {
    (
        "only the other asks EVAL",
        *(f"only jobtide asks {name}" for name in ("LLEN", "TYPE", "SCARD", "ZCARD", "HLEN")),
    ): "Plain commands take the place of KEDA's script."
}
STREAMS = WAKES | {
    (
        *(f"only jobtide asks {name}" for name in ("XLEN", "XINFO CONSUMERS", "XINFO GROUPS")),
        "only the other asks INFO",
        "only the other asks XPENDING",
    ): "`XINFO` and `XLEN` give the count, the held entries and their holders."
}
CLUSTER = {"only the other asks CLUSTER SLOTS": "jobtide follows the node's redirect."}
SENTINEL = {
    (
        "only the other asks SENTINEL SENTINELS",
        "only the other asks SUBSCRIBE",
    ): "jobtide asks only the given Sentinels, and asks again from time to time."
}


class RedisList(Harness):
    type = "redis"
    server = staticmethod(servers.Guarded)
    includes_held = False
    wrong_password: ClassVar = {"password": "not-the-password"}
    endless: ClassVar = {"head": b"*999999999\r\n", "filler": b":1\r\n"}
    parity_differences: ClassVar = LISTS

    async def start(self):
        entry, self.data = self.server if self.redirects else (self.server, self.server)
        self.port = entry.port

    def metadata(self, port):
        return {"address": f"127.0.0.1:{port}", "listName": self.name}

    def parameters(self, port):
        return {"password": servers.PASSWORD}

    async def add(self, n):
        self.data.run("RPUSH", self.name, *range(n))

    async def take(self, n):
        assert len(self.data.run("LPOP", self.name, n)) == n

    async def parity_cases(self):
        yield Case("activation", {"activationListLength": 3, "listLength": 2})
        for case in self.logins():
            yield case
        for command, *words in (("SADD", "a"), ("ZADD", 1, "a"), ("HSET", "a", "b"), ("SET", "a")):
            self.data.run(command, key := f"{self.name}.{command}", *words)
            yield Case(command, {"listName": key}, fails=command == "SET")

    def parity_ports(self):
        return [self.data.port]

    def logins(self):
        nowhere = dict.fromkeys(["address", "host", "port"])
        env = {"ADDRESS": f"127.0.0.1:{self.port}", "PASSWORD": servers.PASSWORD}
        from_env = {"addressFromEnv": "ADDRESS", "passwordFromEnv": "PASSWORD"}
        yield Case("from variables", nowhere | from_env, {"password": None}, env=env)
        apart = {"hosts": "127.0.0.1", "ports": self.port, "username": "default"}
        yield Case("from a Secret", nowhere, apart)
        if "cluster" not in self.type:
            yield Case("another database", {"databaseIndex": 1})


class RedisStream(RedisList):
    type = "redis-streams"
    tells_held = True
    parity_differences: ClassVar = STREAMS

    async def start(self):
        await super().start()
        self.data.run("XGROUP", "CREATE", self.name, "workers", 0, "MKSTREAM")

    def metadata(self, port):
        group = {"stream": self.name, "consumerGroup": "workers", "lagCount": 1}
        return {"host": "127.0.0.1", "port": port} | group

    async def add(self, n):
        for number in range(n):
            self.data.run("XADD", self.name, "*", "n", number)

    async def take(self, n):
        with self.data.client() as client:
            client.xreadgroup("workers", "one", {self.name: ">"}, n)
            assert client.xpending(self.name, "workers")["pending"] == n

    def parity_base(self):
        """KEDA requires it beside lagCount."""
        return Case("", {"activationLagCount": 0})

    async def parity_cases(self):
        yield Case("activation", {"activationLagCount": 3, "lagCount": 2})
        for case in self.logins():
            yield case
        await self.take(1)
        no_lag = {"lagCount": None, "activationLagCount": None}
        yield Case("pending", no_lag | {"pendingEntriesCount": 2})
        yield Case("length", no_lag | {"consumerGroup": None})
        yield Case("no such group", {"consumerGroup": "none"})
        yield Case("no such stream", {"stream": "none"})


class InCluster:
    server = staticmethod(servers.cluster)
    redirects = True


class BehindSentinel:
    server = staticmethod(servers.sentinel)
    redirects = True
    wrong_password: ClassVar = {"sentinelPassword": "not-the-password"}

    def parameters(self, port):
        sentinel = {"sentinelMaster": "main", "sentinelPassword": servers.SENTINEL_PASSWORD}
        return super().parameters(port) | sentinel


class RedisClusterList(InCluster, RedisList):
    type = "redis-cluster"
    parity_differences: ClassVar = LISTS | CLUSTER


class RedisClusterStream(InCluster, RedisStream):
    type = "redis-cluster-streams"
    parity_differences: ClassVar = STREAMS | CLUSTER


class RedisSentinelList(BehindSentinel, RedisList):
    type = "redis-sentinel"
    parity_differences: ClassVar = LISTS | SENTINEL


class RedisSentinelStream(BehindSentinel, RedisStream):
    type = "redis-sentinel-streams"
    parity_differences: ClassVar = STREAMS | SENTINEL
