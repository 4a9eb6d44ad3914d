"""The three calls of etcd's gRPC API that the trigger needs."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from grpclib.const import Status

from jobtide.scalers.common.grpc import Channel, Refused
from jobtide.scalers.common.protobuf import build
from jobtide.triggers import TriggerError

_messages = build(
    Login={1: "string name", 2: "string password"},
    Token={2: "string token"},
    Range={1: "bytes key"},
    Entry={5: "bytes value"},
    Entries={2: "repeated Entry entries"},
    NewWatch={1: "bytes key", 4: "bool progress_notify"},
    Watch={1: "NewWatch create"},
    News={3: "bool created", 4: "bool canceled", 11: "repeated bytes events"},
)
# A member that is cut off from its cluster then fails, where it would wait or stay silent.
_NEEDS_LEADER = {"hasleader": "true"}
# For a token that has expired, and for one from before a change to the users.
_OUTDATED = (Status.UNAUTHENTICATED, Status.INVALID_ARGUMENT)


class Client:
    """One login. Its token is kept, since checking a password is slow work for the server."""

    def __init__(self, username: str, password: str) -> None:
        self._login = _messages.Login(name=username, password=password)
        self._metadata = _NEEDS_LEADER
        self._signing_in = asyncio.Lock()

    async def get(self, channel: Channel, key: str) -> bytes | None:
        if self._login.name and self._metadata is _NEEDS_LEADER:
            await self._sign_in(channel, _NEEDS_LEADER)
        used = self._metadata
        try:
            found = await self._range(channel, key)
        except Refused as refusal:
            if not (self._login.name and refusal.status in _OUTDATED):
                raise
            await self._sign_in(channel, used)
            found = await self._range(channel, key)
        return found.entries[0].value if found.entries else None

    async def watch(self, channel: Channel, key: str) -> AsyncGenerator[bool]:
        """Yields true once the watch stands and at each change, and false at a heartbeat."""
        request = _messages.Watch(create={"key": key.encode(), "progress_notify": True})
        method = "/etcdserverpb.Watch/Watch"
        # etcd's gRPC proxy drops the watches of a client that has ended its side.
        async with channel.ask(
            method, request, _messages.News, self._metadata, end=False
        ) as stream:
            async for news in stream:
                if news.canceled:
                    raise TriggerError("the server cancelled it")
                yield news.created or bool(news.events)
            await stream.end()

    async def _range(self, channel: Channel, key: str) -> Any:
        method, request = "/etcdserverpb.KV/Range", _messages.Range(key=key.encode())
        return await channel.call(method, request, _messages.Entries, **self._metadata)

    async def _sign_in(self, channel: Channel, outdated: dict[str, str]) -> None:
        async with self._signing_in:
            if self._metadata is outdated:
                self._metadata = _NEEDS_LEADER | await self._token(channel)

    async def _token(self, channel: Channel) -> dict[str, str]:
        method = "/etcdserverpb.Auth/Authenticate"
        try:
            reply = await channel.call(method, self._login, _messages.Token, **_NEEDS_LEADER)
        except Refused as refusal:
            # The cluster asks for no login.
            if refusal.status is Status.FAILED_PRECONDITION:
                return {}
            if refusal.status is Status.INVALID_ARGUMENT:
                raise TriggerError("username or password is wrong", setup=True) from None
            raise
        return {"token": reply.token}
