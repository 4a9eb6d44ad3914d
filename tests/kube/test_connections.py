"""How many connections the client keeps to the API server."""

import asyncio
from contextlib import aclosing

from aiohttp import web

from jobtide.kube import client
from jobtide.kube.config import RestConfig
from tests.support.waiting import aeventually
from tests.triggers.web import serving


async def test_a_trickle_of_requests_does_not_keep_a_bursts_connections_open(monkeypatch):
    monkeypatch.setattr(client, "_BURST_IDLE_S", 0.1)
    transports, crowd = set(), asyncio.Barrier(50)

    async def answer(request):
        transports.add(request.transport)
        if request.path == "/burst":
            await crowd.wait()
        return web.Response()

    async def open_after_a_request():
        await api.request("GET", "/trickle")
        return sum(not transport.is_closing() for transport in transports)

    async with serving(answer) as port:
        config = RestConfig(server=f"http://127.0.0.1:{port}")
        async with aclosing(client.ApiClient(config, None)) as api:
            await asyncio.gather(*(api.request("GET", "/burst") for _ in range(50)))
            await aeventually(open_after_a_request, 8, timeout=20)
    assert len(transports) == 50
