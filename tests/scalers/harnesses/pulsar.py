"""Pulsar's admin API, after the broker's PersistentTopicsBase and its statistics classes."""

import time
from datetime import datetime, timedelta, timezone
from typing import ClassVar
from urllib.parse import unquote_plus

from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn

TOKEN = "a.signed.token"


def subscription(backlog=0, *consumers, delayed=0, permits=0, type="Shared"):
    """Each consumer is its name, its address and the messages it has not acknowledged."""
    unacked = sum(held for *_, held in consumers)
    return {
        "msgRateOut": 0.0,
        "msgOutCounter": unacked,
        "msgBacklog": backlog,
        "msgBacklogNoDelayed": backlog - delayed,
        "msgDelayed": delayed,
        "unackedMessages": unacked,
        "type": type,
        "consumers": [
            {"consumerName": name, "address": address, "unackedMessages": held}
            | {"availablePermits": permits}
            for name, address, held in consumers
        ],
        "isDurable": True,
    }


class Pulsar(StandIn):
    type = "pulsar"
    parity_differences: ClassVar = {
        "partial: only jobtide fails": "A partition whose broker fails is unknown, and not empty.",
        ("delayed: count", "delayed: only jobtide asks"): "A message counts once it is due.",
    }
    wrong_password: ClassVar = {"bearerToken": "not.the.signature"}

    async def start(self):
        await super().start()
        self.topics = {self.name: {"work": subscription()}}
        """Of public/default, with their subscriptions. A partition is a topic of its own."""
        self.partitions = {}
        self.delays = {}
        """For a topic, the seconds until each message is due; None where it has no delay."""
        self.token_forms = []
        self.failing = set()
        """Topics whose broker does not answer."""
        self.owner = None
        """The origin of the broker that owns every topic, if that is another."""
        self.accepts = ("token", f"Bearer {TOKEN}")

    def metadata(self, port):
        return {
            "adminURL": f"http://127.0.0.1:{port}",
            "topic": f"persistent://public/default/{self.name}",
            "subscription": "work",
            "authModes": "bearer",
        }

    def parameters(self, port):
        return {"bearerToken": TOKEN}

    async def add(self, n):
        self.topics[self.name]["work"]["msgBacklog"] += n

    async def take(self, n):
        backlog = self.topics[self.name]["work"]["msgBacklog"]
        self.topics[self.name]["work"] = subscription(backlog, ("a1b2c", "/10.0.0.7:40112", n))

    async def parity_cases(self):
        yield Case("thresholds", {"msgBacklogThreshold": 7, "activationMsgBacklogThreshold": 3})
        yield Case(
            "from env", {"subscription": None, "subscriptionFromEnv": "S"}, env={"S": "work"}
        )
        yield Case("no subscription", {"subscription": "absent"}, fails=True)
        oauth = {"oauthTokenURI": f"http://127.0.0.1:{self.port}/token", "clientID": "me"}
        oauth |= {"authModes": "oauth", "scope": "a,b", "EndpointParams": "audience=x"}
        yield Case("oauth", oauth, {"bearerToken": None, "clientSecret": "s3cret"})
        self.accepts = ("basic", "Basic dTpw")
        login = {"bearerToken": None, "username": "u", "password": "p"}
        yield Case("basic", {"authModes": "basic"}, login)
        self.accepts = ("token", f"Bearer {TOKEN}")
        self.delay(None, 3600, 3600)
        yield Case("delayed")
        self.partition(3)
        yield Case("partitioned", {"isPartitionedTopic": "true"})
        self.failing = {f"{self.name}-partition-2"}
        yield Case("partial", {"isPartitionedTopic": "true"}, fails=True)

    def delay(self, *seconds, topic=None):
        """The broker has seen these messages, and no consumer has been there since."""
        topic, delayed = topic or self.name, sum(each is not None for each in seconds)
        self.delays[topic] = seconds
        self.topics[topic]["work"] = subscription(len(seconds), delayed=delayed)

    def partition(self, count):
        """The first partition holds 1 message, the second 2, and so on."""
        self.partitions[self.name] = count
        names = (f"{self.name}-partition-{n}" for n in range(count))
        self.topics = {name: {"work": subscription(n)} for n, name in enumerate(names, 1)}

    async def answer(self, request):
        if (request.method, request.path) == ("POST", "/token"):
            self.token_forms.append(dict(await request.post()))
            return {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600}
        method, login = self.accepts
        asked = request.headers.get("X-Pulsar-Auth-Method-Name", method)
        if (asked, request.headers.get("Authorization")) != (method, login):
            return web.json_response({"reason": "Authentication required"}, status=401)
        # Jersey takes what follows a semicolon for a parameter.
        path = [
            unquote_plus(each.partition(";")[0])
            for each in request.raw_path.split("?")[0].split("/")
        ]
        prefix, topic, page = path[:6], path[6], "/".join(path[7:])
        position = page.removeprefix("subscription/work/position/")
        if request.method != "GET" or "/".join(prefix) != "/admin/v2/persistent/public/default":
            return web.json_response({"reason": "Namespace not found"}, status=404)
        if page == "partitioned-stats" and topic in self.partitions:
            return self._partitioned(topic)
        if not (page == "stats" or position.isdecimal()) or topic not in self.topics:
            return web.json_response({"reason": "Topic not found"}, status=404)
        if self.owner and "authoritative" not in request.query:
            moved = f"{self.owner}{request.raw_path}?authoritative=false"
            return web.Response(status=307, headers={"Location": moved})
        if topic in self.failing:
            return web.json_response({"reason": "Topic is temporarily unavailable"}, status=503)
        if page != "stats":
            return self._peek(self.delays.get(topic, ()), int(position))
        return {"msgInCounter": 0, "publishers": [], "subscriptions": self.topics[topic]}

    def _peek(self, delays, position):
        if not 0 < position <= len(delays):
            return web.json_response({"reason": "Message not found"}, status=404)
        headers = {"X-Pulsar-Message-ID": f"7:{position}"}
        if (delay := delays[position - 1]) is not None:
            at = datetime.fromtimestamp(time.time() + delay, timezone(timedelta(hours=-8)))
            headers["X-Pulsar-deliver-at-time"] = at.isoformat(timespec="milliseconds")
        return web.Response(body=b"planted", headers=headers)

    def _partitioned(self, topic):
        """Partitions that give no statistics are left out, with no word of it."""
        names = (f"{topic}-partition-{n}" for n in range(self.partitions[topic]))
        shown = {n: self.topics[n] for n in names if n in self.topics and n not in self.failing}
        total = {}
        for subscriptions in shown.values():
            for name, each in subscriptions.items():
                total.setdefault(name, subscription())["msgBacklog"] += each["msgBacklog"]
        partitions = {
            f"persistent://public/default/{name}": {"subscriptions": each}
            for name, each in (shown or {topic: {}}).items()
        }
        metadata = {"partitions": self.partitions[topic], "deleted": False}
        return {"subscriptions": total, "metadata": metadata, "partitions": partitions}
