"""The base of triggers whose count is the answer to one query over HTTP."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any, ClassVar

from msgspec.structs import replace
from yarl import URL

from jobtide.net import Reply, StatusError
from jobtide.scalers.common.http import HttpSettingsT, HttpTrigger
from jobtide.scalers.common.sharing import Quota
from jobtide.triggers import Problem, Reading, TriggerError
from jobtide.triggers.pool import close_quietly


class HttpQuery(HttpTrigger[HttpSettingsT]):
    """Triggers with equal settings share a read, and none asks while the server wants a pause.

    Both stay within a namespace, since a server with no login cannot tell tenants apart. For a
    type that has authModes, list `AuthModesTrigger` as a second base.
    """

    advice: ClassVar[Mapping[int, Problem]] = {}
    """For a status that means a mistake in the settings: the key, and what to do about it."""

    @abstractmethod
    async def query(self) -> float | Reading:
        """Asks the server, through `request` or `fetch`. Gives a Reading if it knows more."""

    @property
    def stale_s(self) -> float:
        """How far the server's answer may lag behind the truth."""
        return 0.0

    async def account(self) -> Hashable:
        """Whom the server's rate limit is for. It must hold any login that the settings do not."""
        return self.settings.identity()

    def pause_s(self, reply: Reply) -> float:
        """The pause that a reply asks for in the service's own way. Retry-After is heeded too."""
        return 0.0

    async def start(self) -> None:
        await super().start()
        # A shared answer comes with no request of this trigger's own, which would be checked.
        for host in self.settings.hosts():
            await self.context.credentials.allow_host(host)
        account = (self.context.owner.namespace, self.endpoint, await self.account())
        self._quota = await Quota.join(self.context, account, self.settings)

    async def read(self) -> Reading:
        answer, age_s = await self._quota.ask(self.query, every_s=self.min_interval_s)
        reading = answer if isinstance(answer, Reading) else self.settings.reading(answer)
        return replace(reading, stale_s=reading.stale_s + self.stale_s + age_s)

    async def clean_up(self, url: str | URL, **options: Any) -> None:
        """A `request` that ends what a query has started, for use in a `finally`.

        It is sent even during a pause, since what is left running counts against the limit.
        It is given little time, and never fails.
        """
        await close_quietly(partial(self.request, url, urgent=True, **options))

    async def _send(
        self,
        method: str,
        url: str | URL,
        *,
        check: bool = True,
        urgent: bool = False,
        **options: Any,
    ) -> Reply:
        send = partial(super()._send, method, url, check=False, **options)

        async def heeded() -> Reply:
            reply = await send()
            self._quota.pause(self.pause_s(reply))
            return reply

        reply = await (heeded() if urgent else self._quota.send(heeded))
        if check and (problem := self.advice.get(reply.status)):
            error = StatusError(reply.endpoint, reply.status)
            raise TriggerError(f"{error}; {problem.message}", key=problem.field)
        return reply.check() if check else reply
