"""A TCP relay on loopback, which takes a server away and brings it back in no time."""

import asyncio
import contextlib

from tests.support.process import free_port


class Relay:
    def __init__(self, server_port, host="127.0.0.1", port=None):
        self.host, self.port = host, port or free_port()
        self.clients = set()
        """The connections that are open now."""
        self.swallows = False
        """While set, whatever either side sends is lost."""
        self._server_port = server_port
        self._listener = None

    async def up(self):
        self._listener = await asyncio.start_server(self._relay, self.host, self.port)
        return self

    async def down(self):
        if self._listener:
            self._listener.close()
        while self.clients:
            for client in self.clients:
                client.transport.abort()
            await asyncio.sleep(0.01)

    aclose = down

    async def _relay(self, from_client, to_client):
        self.clients.add(to_client)
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._server_port)
            await asyncio.gather(
                self._copy(from_client, to_server), self._copy(from_server, to_client)
            )
        finally:
            to_client.close()
            self.clients.discard(to_client)

    async def _copy(self, reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                if not self.swallows:
                    writer.write(data)
                    await writer.drain()
