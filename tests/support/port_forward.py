"""A stand-in for a kubelet's port-forward, behind the real API server. Pods are this machine."""

import asyncio
import contextlib
import secrets
import threading

from aiohttp import web

from tests.support.process import free_port


def forwarding_node(control_plane):
    """A node whose pods can be forwarded to."""
    return serving_node(control_plane, [web.get("/portForward/{namespace}/{pod}", _forward)])


@contextlib.contextmanager
def serving_node(control_plane, routes):
    """Yields the name of a node whose kubelet has these routes."""
    name, port, loop = f"node-{secrets.token_hex(4)}", free_port(), asyncio.new_event_loop()
    app = web.Application()
    app.add_routes(routes)
    runner, tls = web.AppRunner(app, shutdown_timeout=1), control_plane.authority.server_context()
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}
    control_plane.admin.create(node)
    try:
        yield name
    finally:
        control_plane.admin.delete(node)
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def _forward(request):
    """Channel 0 has the data and channel 1 errors. Each starts with the port, low byte first."""
    port = int(request.query["port"])
    client = web.WebSocketResponse(protocols=["v4.channel.k8s.io"], compress=False)
    await client.prepare(request)
    for channel in (b"\0", b"\1"):
        await client.send_bytes(channel + port.to_bytes(2, "little"))
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        await client.send_bytes(b"\1error forwarding port %d to pod: connection refused" % port)
        return client

    async def inwards():
        async for message in client:
            if message.data[0] == 0:
                writer.write(message.data[1:])

    sending = asyncio.create_task(inwards())
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(4096):
            await client.send_bytes(b"\0" + data)
    await client.close()
    await sending
    return client
