"""A stand-in for Selenium Grid's GraphQL endpoint, which nests JSON in strings.

`hosted/test_real_grid.py` holds its replies against those of a real Grid.
"""

import base64
import json
from typing import ClassVar

from aiohttp import web

from tests.scaledjob.planner import kit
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
