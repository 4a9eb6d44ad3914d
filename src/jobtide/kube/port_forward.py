"""An HTTP GET of a pod's loopback, by a port-forward. The pod is sent no credential."""

from __future__ import annotations

import email
import re
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import aiohttp

from jobtide.kube.client import ApiClient, ApiError, path_of

# Each message starts with the number of its channel, and each channel with the port, in two bytes.
_PROTOCOL = "v4.channel.k8s.io"
_DATA, _PORT_BYTES = b"\x00", 2
_HEAD = re.compile(rb"HTTP/1\.[01] (\d{3})[^\r]*\r\n(.*?)\r\n\r\n", re.DOTALL)
# Any pod can carry the operator's label, so its reply may be anything.
_MOST_HEAD_BYTES, _MOST_BYTES = 16 * 2**10, 128 * 2**20
_GZIP = 16 + zlib.MAX_WBITS


async def get(
    api: ApiClient, namespace: str, pod: str, port: int, target: str
) -> tuple[int, bytes]:
    """The status and the body. `target` is escaped. Raises ApiError, and has no deadline."""
    # A reply in HTTP/1.0 is never chunked.
    request = f"GET {target} HTTP/1.0\r\nHost: localhost\r\nAccept-Encoding: gzip\r\n\r\n"
    path = f"{path_of('v1', 'pods', namespace, pod)}/portforward"
    async with api.websocket(path, {"ports": str(port)}, _PROTOCOL) as socket:
        await socket.send_bytes(_DATA + request.encode())
        async with aclosing(_received(socket)) as chunks:
            try:
                return await _reply(chunks)
            except (ValueError, zlib.error):
                raise ApiError(0, "its reply cannot be read") from None


async def _received(socket: aiohttp.ClientWebSocketResponse) -> AsyncGenerator[bytes]:
    begun = set()
    async for message in socket:
        if message.type is not aiohttp.WSMsgType.BINARY:
            return
        channel, data = message.data[:1], message.data[1:]
        if channel not in begun:
            begun.add(channel)
            data = data[_PORT_BYTES:]
        if channel == _DATA:
            yield data
        elif data:
            raise ApiError(0, data[:500].decode(errors="replace"))


async def _reply(chunks: AsyncIterator[bytes]) -> tuple[int, bytes]:
    """It goes by the length, since a node ends the stream a second after the pod does."""
    received = bytearray()

    async def more() -> None:
        if (chunk := await anext(chunks, None)) is None:
            raise ApiError(0, "it closed the connection")
        received.extend(chunk)

    while not (head := _HEAD.match(bytes(received))):
        if len(received) > _MOST_HEAD_BYTES:
            raise ValueError
        await more()
    headers = email.message_from_bytes(head[2])
    if (length := int(str(headers["Content-Length"]))) > _MOST_BYTES:
        raise ValueError
    while len(received) < head.end() + length:
        await more()
    body = bytes(received[head.end() :])
    if headers["Content-Encoding"] == "gzip":
        body = zlib.decompressobj(_GZIP).decompress(body, _MOST_BYTES)
    return int(head[1]), body
