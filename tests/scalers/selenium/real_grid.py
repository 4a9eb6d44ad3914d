"""A real Selenium hub and nodes on loopback. The nodes relay to a WebDriver with no browser."""

import asyncio
import json
import uuid

import aiohttp
from aiohttp import web

from tests.scalers.harnesses.selenium import CHROME
from tests.support.process import Server, free_port, http_get
from tests.support.programs import program
from tests.triggers.web import serving

HOST = "127.0.0.1"


class RealGrid:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.port, self.bus = free_port(), (free_port(), free_port())
        self.url = f"http://{HOST}:{self.port}"
        self.browsers_start = asyncio.Event()
        """Until it is set, new sessions hang."""

    async def start(self):
        self.driver_port = await self.stack.enter_async_context(serving(self._driver))
        self.client = await self.stack.enter_async_context(aiohttp.ClientSession())
        await self._run("hub", self.port, "--healthcheck-interval", 10)

    async def add_node(self, slots):
        port = free_port()
        config = self.folder / f"{port}.toml"
        config.write_text(
            f'[relay]\nurl = "http://{HOST}:{self.driver_port}"\nstatus-endpoint = "/status"\n'
            f"configs = {json.dumps([str(slots), json.dumps(CHROME)])}\n"
        )
        await self._run(
            *("node", port, "--config", config, "--grid-url", self.url),
            *("--detect-drivers", "false", "--selenium-manager", "false"),
            *("--max-sessions", slots, "--override-max-sessions", "true"),
            *("--register-cycle", 1, "--heartbeat-period", 1),
        )

    def request_session(self, capabilities=CHROME):
        """A task that gives the session's ID."""

        async def request():
            async with self.client.post(
                f"{self.url}/session",
                data=json.dumps({"capabilities": {"alwaysMatch": capabilities}}),
                headers={"Content-Type": "application/json; charset=utf-8"},
            ) as reply:
                return (await reply.json())["value"]["sessionId"]

        task = asyncio.create_task(request())
        self.stack.callback(task.cancel)
        return task

    async def end_session(self, session):
        async with self.client.delete(f"{self.url}/session/{session}", raise_for_status=True):
            pass

    async def ask(self, query):
        async with self.client.post(f"{self.url}/graphql", json={"query": query}) as reply:
            return await reply.json()

    async def _run(self, role, port, *options):
        # Java then resolves names by this file alone, and asks no DNS server.
        (hosts := self.folder / "hosts").write_text(f"{HOST} localhost\n")
        command = [program("java"), "-XX:TieredStopAtLevel=1", f"-Djdk.net.hosts.file={hosts}"]
        command += ["-jar", program("selenium-server-4.48.0.jar"), role, "--tracing", "false"]
        command += ["--host", HOST, "--bind-host", "true", "--port", port, *options]
        for option, bus_port in zip(("publish", "subscribe"), self.bus, strict=True):
            command += [f"--{option}-events", f"tcp://{HOST}:{bus_port}"]
        server = Server(
            command,
            log=self.folder / f"{role}-{port}.log",
            ready=lambda: http_get(f"http://{HOST}:{port}/status"),
            env={"SE_OFFLINE": "true", "SE_AVOID_STATS": "true"},
        )
        self.stack.callback(server.start(wait=False).kill)
        await asyncio.to_thread(server.wait_ready)

    async def _driver(self, request):
        value = {"ready": True}
        if (request.method, request.path) == ("POST", "/session"):
            await self.browsers_start.wait()
            value = {"sessionId": uuid.uuid4().hex, "capabilities": CHROME}
        return web.json_response({"value": value})
