"""The number in one key of etcd."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator

from jobtide.net import NetError
from jobtide.net.errors import cause_of
from jobtide.scalers.common.failover import Failover
from jobtide.scalers.common.sharing import shared_state
from jobtide.scalers.common.wakeups import ListeningTrigger, Wakeups
from jobtide.scalers.etcd.settings import EtcdSettings, Member
from jobtide.triggers import Reading, TriggerError
from jobtide.triggers.values import NUMBER


class Etcd(ListeningTrigger[EtcdSettings]):
    settings_type = EtcdSettings
    libraries = ("grpclib", "google.protobuf")
    extra = "etcd"
    scaler_name = "etcdScaler"
    metric_format = "etcd-{watch_key}"
    _watch: tuple[Member, asyncio.Timeout] | None = None

    async def start(self) -> None:
        from jobtide.scalers.common.grpc import explain, shared_channel
        from jobtide.scalers.etcd.client import Client

        context, members = self.context, self.settings.members()
        login = (self.settings.username, self.settings.password)
        self._reads = {member: await shared_channel(context, *member) for member in members}
        self._failover = await Failover.join(context, members)
        self._client = await shared_state(context, (Client, members, login), lambda: Client(*login))
        if context.signal:
            # Servers limit a connection's streams, and these would leave none for reads.
            self._streams = {m: await shared_channel(context, *m, use="streams") for m in members}
            self.wakeups = Wakeups(context, "a watch", self._listen, explain)

    async def poll(self) -> Reading:
        value = await self._failover.ask(self._get)
        # A member that hangs would keep its watch open, and tell of nothing.
        if self._watch and self._watch[0] != self._failover.current:
            (_, silence), self._watch = self._watch, None
            if not silence.expired():
                silence.reschedule(0)
        if value is None:
            raise TriggerError("the key does not exist; put a number at watchKey")
        if not re.fullmatch(NUMBER.encode(), value.strip()):
            raise TriggerError("the value at watchKey is not a number")
        return self.settings.reading(float(value))

    async def _get(self, member: Member) -> bytes | None:
        try:
            async with asyncio.timeout(self.context.policy.timeout_s):
                return await self._client.get(self._reads[member], self.settings.watch_key)
        except OSError as error:
            raise NetError(f"{member.address}: {cause_of(error)}") from None
        except TriggerError as error:
            raise TriggerError(f"{member.address}: {error}", setup=error.setup) from None

    async def _listen(self) -> AsyncGenerator[bool]:
        member, wait_s = self._failover.current, self.context.policy.timeout_s
        watch = self._client.watch(self._streams[member], self.settings.watch_key)
        async with contextlib.aclosing(watch):
            while True:
                try:
                    async with asyncio.timeout(wait_s) as silence:
                        self._watch = (member, silence)
                        is_news = await anext(watch, None)
                finally:
                    self._watch = None
                if is_news is None:
                    return
                if is_news:
                    yield True
                wait_s = 2 * self.settings.watch_progress_notify_interval
