"""Counts the jobs in a beanstalkd tube."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterator
from typing import Annotated
from urllib.parse import quote_plus

from jobtide.manifests.problems import Problem
from jobtide.net import Address
from jobtide.scalers.common.concurrency import first_to_answer
from jobtide.scalers.common.connections import Connections, shared_connections
from jobtide.scalers.common.dsn import parse_address, problems_in
from jobtide.scalers.common.wire import dial
from jobtide.triggers import Activation, Key, Reading, Settings, Target, Trigger, TriggerError
from jobtide.triggers.settings import Duration

_TUBE = r"(?!-)[A-Za-z0-9+/;.$_()-]{1,200}"
_STATES = ("ready", "reserved", "delayed")


class BeanstalkdSettings(Settings, frozen=True, kw_only=True):
    held_in_count = True
    evidence = "split"

    server: Annotated[str, Key("The server, as host:port.")]
    tube: Annotated[str, Key("The tube. One that does not exist is empty.")]
    value: Annotated[Target, Key("Jobs in the tube for one Job.")]
    activation_value: Activation = 0
    include_delayed: Annotated[bool, Key("Also count delayed jobs.")] = False
    timeout: Annotated[
        Duration, Key("How long a read may take, where that is longer than the usual limit.")
    ] = Duration(0)

    def host_and_port(self) -> Address:
        return parse_address(self.server, 11300)

    def problems(self) -> Iterator[Problem]:
        yield from problems_in("server", self.host_and_port)
        # The name becomes part of a command.
        if not re.fullmatch(_TUBE, self.tube):
            yield Problem("tube", "use up to 200 letters, digits and -+/;.$_(), with no - first")


class _Session:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @property
    def lost(self) -> bool:
        return self._reader.at_eof() or self._writer.is_closing()

    async def jobs(self, tube: str) -> list[int]:
        """How many are in each of `_STATES`."""
        self._writer.write(f"stats-tube {tube}\r\n".encode())
        line = await self._reader.readuntil(b"\r\n")
        if line == b"NOT_FOUND\r\n":
            return [0] * len(_STATES)
        if found := re.fullmatch(rb"OK (\d{1,5})\r\n", line):
            body = (await self._reader.readexactly(int(found[1]) + 2)).decode("latin-1")
            counts = dict(re.findall(r"^current-jobs-(\w+): (\d{1,18})$", body, re.MULTILINE))
            if counts.keys() >= set(_STATES):
                return [int(counts[state]) for state in _STATES]
        raise TriggerError("the reply is not a tube's statistics")

    async def aclose(self) -> None:
        self._writer.close()


class Beanstalkd(Trigger[BeanstalkdSettings]):
    settings_type = BeanstalkdSettings
    scaler_name = "BeanstalkdScaler"

    async def start(self) -> None:
        address = self.settings.host_and_port()
        self._sessions: Connections[_Session] = await shared_connections(
            self.context, [address], address
        )

    async def read(self) -> Reading:
        settings = self.settings
        ready, reserved, delayed = await self._sessions.use(
            self._connect, lambda session: session.jobs(settings.tube)
        )
        waiting = ready + delayed * settings.include_delayed
        return settings.reading(waiting + reserved, waiting=waiting, held=reserved)

    @property
    def metric(self) -> str:
        return f"beanstalkd-{quote_plus(self.settings.tube)}"

    @property
    def deadline_s(self) -> float:
        return max(super().deadline_s, self.settings.timeout)

    async def _connect(self) -> _Session:
        address, policy = self.settings.host_and_port(), self.context.policy

        async def attempt(ip: str) -> _Session:
            wire = await dial(ip, address.port, policy.max_reply_bytes)
            session = _Session(*await asyncio.open_connection(sock=wire))
            try:
                # The protocol has no greeting that would show the server to be alive.
                await session.jobs(self.settings.tube)
            except BaseException:
                await session.aclose()
                raise
            return session

        addresses = await self.context.addresses(*address)
        return await first_to_answer(addresses, attempt, _Session.aclose, policy.timeout_s)
