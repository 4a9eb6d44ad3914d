from typing import ClassVar

from tests.scalers.harness import Harness
from tests.scalers.redis import servers


class RedisList(Harness):
    type = "redis"
    server = staticmethod(servers.Guarded)
    includes_held = False
    wrong_password: ClassVar = {"password": "not-the-password"}
    endless: ClassVar = {"head": b"*999999999\r\n", "filler": b":1\r\n"}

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


class RedisStream(RedisList):
    type = "redis-streams"
    tells_held = True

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


class RedisClusterStream(InCluster, RedisStream):
    type = "redis-cluster-streams"


class RedisSentinelList(BehindSentinel, RedisList):
    type = "redis-sentinel"


class RedisSentinelStream(BehindSentinel, RedisStream):
    type = "redis-sentinel-streams"
