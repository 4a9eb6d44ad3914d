"""The HTTP APIs of nsqlookupd and nsqd, after their source. One port serves both."""

from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn


def channel(depth=0, clients=None, **more):
    """`clients` gives the messages in flight for each host name."""
    clients = clients or {}
    return {
        "depth": depth,
        "in_flight_count": sum(clients.values()),
        "deferred_count": 0,
        "paused": False,
        "clients": [{"hostname": name, "in_flight_count": n} for name, n in clients.items()],
    } | more


class Nsq(StandIn):
    type = "nsq"
    includes_held = False
    tells_held = True

    async def start(self):
        await super().start()
        self.topic = "orders#ephemeral"
        self.depth = 0
        self.channels = {"work": channel(), "audit": channel(40, {"auditor": 1})}
        """None if this nsqd does not have the topic."""
        self.nodes = [("127.0.0.1", self.port)]

    def metadata(self, port):
        lookups = f"127.0.0.1:{port}"
        return {"nsqLookupdHTTPAddresses": lookups, "topic": self.topic, "channel": "work"}

    async def add(self, n):
        self.channels["work"]["depth"] += n

    async def take(self, n):
        self.channels["work"] = channel(self.channels["work"]["depth"] - n, {"work-x7k2p": n})

    async def parity_cases(self):
        yield Case("thresholds", {"depthThreshold": 7, "activationDepthThreshold": 3})
        yield Case("from env", {"channel": None, "channelFromEnv": "C"}, env={"C": "audit"})
        yield Case("no topic", {"topic": "absent"})
        self.depth = 6
        yield Case("no channel", {"channel": "absent"})
        self.channels["work"]["paused"] = True
        yield Case("paused")

    async def answer(self, request):
        query = request.query
        if request.path == "/stats":
            return (
                self._stats(query) if query.get("format") == "json" else web.Response(text="nsqd")
            )
        if request.path != "/lookup":
            return web.json_response({"message": "NOT_FOUND"}, status=404)
        if "topic" not in query:
            return web.json_response({"message": "MISSING_ARG_TOPIC"}, status=400)
        if query["topic"] != self.topic:
            return web.json_response({"message": "TOPIC_NOT_FOUND"}, status=404)
        producers = [
            {"broadcast_address": host, "hostname": "nsqd", "http_port": port, "tcp_port": 4150}
            for host, port in self.nodes
        ]
        return {"channels": list(self.channels or ()), "producers": producers}

    def _stats(self, query):
        if self.channels is None or query.get("topic", self.topic) != self.topic:
            return {"health": "OK", "topics": None, "producers": None}
        hidden = {"clients": None} if query.get("include_clients") in ("false", "0") else {}
        channels = [
            {"channel_name": name} | each | hidden
            for name, each in self.channels.items()
            if query.get("channel", name) == name
        ]
        topic = {"topic_name": self.topic, "channels": channels, "depth": self.depth}
        return {"health": "OK", "topics": [] if "channel" in query and not channels else [topic]}
