"""Runs a query by Arrow Flight, the one API for SQL that every edition of InfluxDB 3 has."""

from __future__ import annotations

import msgspec
from grpclib.exceptions import GRPCError, StreamTerminatedError

from jobtide.scalers.common.grpc import Channel, explain
from jobtide.scalers.common.protobuf import build
from jobtide.scalers.common.wire import MOST_REPLY_BYTES
from jobtide.triggers import TriggerError

_DO_GET = "/arrow.flight.protocol.FlightService/DoGet"
_messages = build(Ticket={1: "bytes ticket"}, Data={2: "bytes header", 1000: "bytes body"})
# What keeping a message costs, so that empty ones are bounded too.
_OVERHEAD_BYTES = 100


async def run(channel: Channel, ticket: dict[str, str], token: str) -> list[tuple[bytes, bytes]]:
    """The header and the body of each message, once the server has ended the call with no error."""
    request = _messages.Ticket(ticket=msgspec.json.encode(ticket))
    login = {"authorization": f"Bearer {token}"} if token else {}
    messages, size = [], 0
    try:
        async with channel.ask(_DO_GET, request, _messages.Data, login) as stream:
            async for data in stream:
                size += data.ByteSize() + _OVERHEAD_BYTES
                if size > MOST_REPLY_BYTES:
                    raise TriggerError("the reply is over 1 MiB; return fewer rows", key="query")
                if data.header:
                    messages.append((data.header, data.body))
    except (GRPCError, StreamTerminatedError) as error:
        raise explain(error, not_found="there is no such database") or error from None
    return messages
