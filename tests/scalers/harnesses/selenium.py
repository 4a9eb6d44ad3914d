"""A stand-in for Selenium Grid's GraphQL endpoint, which nests JSON in strings.

`hosted/test_real_grid.py` holds its replies against those of a real Grid.
"""

import base64
import json
from typing import ClassVar

from aiohttp import web

from tests.scaledjob.planner import kit
from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn

CHROME = {"browserName": "chrome", "platformName": "linux"}
STRATEGIES = {
    "exact": {},
    "default": {},
    "accurate": {},
    "custom with a percentage": {"strategy": "custom", "customScalingRunningJobPercentage": "1"},
}
"""Those that take account of the Jobs that exist."""


def nested(value):
    return json.dumps(value, indent=2)


def node(*, busy=0, starting=0, slots=1, most=None, status="UP", stereotype=CHROME):
    """However many browsers are `starting`, the Grid shows one session for them."""
    shown = busy + bool(starting)
    return {
        "status": status,
        "sessionCount": shown,
        "maxSession": most or slots,
        "stereotypes": nested([{"slots": slots, "stereotype": stereotype}]),
        "sessions": [{"slot": {"stereotype": nested(stereotype)}}] * shown,
    }


def reply(queue, nodes):
    return {
        "data": {"sessionsInfo": {"sessionQueueRequests": queue}, "nodesInfo": {"nodes": nodes}}
    }


async def new_jobs(triggers, strategy, metadata, jobs, parameters=None):
    """How many Jobs the planner creates beside these, on one read of a Grid."""
    subject = kit.scaled_job(strategy, scaling=STRATEGIES.get(strategy))
    reading = await triggers.read("selenium-grid", metadata, parameters, scaling=subject.scaling)
    return kit.decide(subject, reading, jobs=jobs).create.count


class Selenium(StandIn):
    type = "selenium-grid"
    tells_held = True
    wrong_password: ClassVar = {"password": "not-the-password"}
    parity_differences: ClassVar = {
        "sends body.query={": "jobtide asks only for the fields that it uses.",
        (
            "a node with two sessions: count is 3",
            "an idle node: count is 4",
        ): "A node counts once if it runs any session, or is about to get one.",
    }
    authorization = f"Basic {base64.b64encode(b'admin:the-password').decode()}"

    async def start(self):
        await super().start()
        self.queue, self.nodes = [], []

    async def answer(self, request):
        if request.headers.get("Authorization") != self.authorization:
            raise web.HTTPUnauthorized
        assert "sessionQueueRequests" in (await request.json())["query"]
        return reply(self.queue, self.nodes)

    def metadata(self, port):
        return {"url": f"http://127.0.0.1:{port}/graphql", **CHROME}

    def parameters(self, port):
        return {"username": "admin", "password": "the-password"}

    async def add(self, n):
        self.queue += [nested(CHROME)] * n

    async def take(self, n):
        del self.queue[:n]
        self.nodes += [node(busy=1)] * n

    async def parity_cases(self):
        yield Case("activation", {"activationThreshold": 3})
        yield Case("two sessions a node", {"nodeMaxSessions": 2})
        yield Case("another browser", {"browserName": "firefox"})
        self.queue += [
            nested(CHROME | {"browserVersion": "131.0"}),
            nested(CHROME | {"my:app": "a"}),
        ]
        yield Case("a version", {"browserVersion": "131.0"})
        yield Case("capabilities", {"capabilities": '{"my:app": "a"}'})
        self.nodes = [node(), node(status="DOWN")]
        yield Case("an idle node")
        self.nodes = [node(busy=2, slots=2)]
        yield Case("a node with two sessions", {"nodeMaxSessions": 2})
        self.nodes, self.authorization = [], "Bearer the-token"
        token = {"authType": "Bearer", "accessToken": "the-token"}
        yield Case("a token", parameters=token | {"username": None, "password": None})
