"""Relays and a proxy on loopback, which keep what one operator sends during one Case."""

import asyncio
import contextlib
import re
import time
from fnmatch import fnmatchcase

from yarl import URL

from tests.scalers.parity import clouds

QUIET_S, LONGEST_WAIT_S = 0.2, 2


class Recorder:
    """`hosts` is a harness's `parity_hosts`. The proxy refuses all others but the clouds' own."""

    def __init__(self, authority, hosts, clouds_port):
        self.sent = []
        """For each connection, the host that the proxy was asked for, if any, and the bytes."""
        self.refused = set()
        self.relays = {}
        """Each server's port, with that of its relay."""
        self.rewrites = False
        """Whether a server that names one of those ports is made to name its relay."""
        self._authority, self._hosts, self._clouds_port = authority, hosts, clouds_port
        self._listeners, self._tasks, self._heard_at = [], set(), 0

    async def relay(self, server_port):
        port = await self._listen(0, lambda *client: self._join(*client, server_port))
        self.relays[server_port] = port

    async def proxy(self, port):
        await self._listen(port, self._proxy)

    async def quiet(self):
        """Lets the operator finish what it asks beside the read, such as for a wake-up."""
        deadline = time.monotonic() + LONGEST_WAIT_S
        while (wait_s := min(self._heard_at + QUIET_S, deadline) - time.monotonic()) > 0:
            await asyncio.sleep(wait_s)

    async def aclose(self):
        for listener in self._listeners:
            listener.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    async def _listen(self, port, serve):
        async def connected(reader, writer):
            self._tasks.add(asyncio.current_task())
            with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
                try:
                    await serve(reader, writer)
                    await writer.drain()
                finally:
                    writer.close()

        self._listeners.append(listener := await asyncio.start_server(connected, "127.0.0.1", port))
        return listener.sockets[0].getsockname()[1]

    async def _proxy(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode("latin-1").split(" ", 2)
        host = URL(f"//{target}" if method == "CONNECT" else target).host or "127.0.0.1"
        plain, grpc = self._port_of(host), self._port_of(f"grpc:{host}")
        if not (plain or grpc or host in clouds.HOSTS):
            self.refused.add(host)
            writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            return
        if method == "CONNECT":
            head, tls = b"", self._authority.server_context(host)
            tls.set_alpn_protocols(["http/1.1", "h2"])
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await writer.start_tls(tls)
            if writer.get_extra_info("ssl_object").selected_alpn_protocol() == "h2":
                plain = grpc or plain
        if port := plain or grpc:
            await self._join(reader, writer, port, host, head)
        else:
            await self._join(reader, writer, self._clouds_port, head=head, keep=False)

    def _port_of(self, host):
        is_grpc = host.startswith("grpc:")
        hosts = {k: port for k, port in self._hosts.items() if k.startswith("grpc:") == is_grpc}
        return next((port for pattern, port in hosts.items() if fnmatchcase(host, pattern)), None)

    async def _join(self, from_client, to_client, port, host="", head=b"", *, keep=True):
        sent = bytearray(head)
        if keep:
            self.sent.append((host, sent))
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(to_server):
            to_server.write(head)
            await asyncio.gather(
                self._copy(from_client, to_server, sent), self._copy(from_server, to_client)
            )

    async def _copy(self, reader, writer, sent=None):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                self._heard_at = time.monotonic()
                if sent is not None:
                    sent += data
                elif self.rewrites:
                    data = self._rewritten(data)
                writer.write(data)
                await writer.drain()

    def _rewritten(self, data):
        """As text and as Kafka writes it. All ports have five digits, so no length changes."""
        for server, relay in self.relays.items():
            data = re.sub(rb"(?<!\w)%d(?!\w)" % server, b"%d" % relay, data)
            data = data.replace(*(b"127.0.0.1" + port.to_bytes(4) for port in (server, relay)))
        return data
