"""The base of triggers whose count is the answer to one query over HTTP."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any, ClassVar

from jobtide.net import Reply, StatusError
from jobtide.scalers.common.http import HttpSettingsT, HttpTrigger
from jobtide.scalers.common.sharing import Quota
from jobtide.triggers import Problem, Reading, TriggerError


class HttpQuery(HttpTrigger[HttpSettingsT]):
    """Triggers with equal settings share a read, and none asks while the server wants a pause."""

    advice: ClassVar[Mapping[int, Problem]] = {}
    """For a status that means a mistake in the settings: the key, and what to do about it."""

    @abstractmethod
    async def query(self) -> float:
        """Asks the server, through `request` or `fetch`."""

    @property
    def stale_s(self) -> float:
        """How far the server's answer may lag behind the truth."""
        return 0.0

    async def account(self) -> Hashable:
        """Whom the server's rate limit is for. It must hold any login that the settings do not."""
        return tuple(self.settings.headers().items())

    async def start(self) -> None:
        await super().start()
        account = (self.endpoint, await self.account())
        self._quota = await Quota.join(self.context, account, self.settings)

    async def read(self) -> Reading:
        count, age_s = await self._quota.ask(self.query, every_s=self.min_interval_s)
        return self.settings.reading(count, stale_s=self.stale_s + age_s)

    async def _send(self, method: str, url: str, *, check: bool = True, **options: Any) -> Reply:
        reply = await self._quota.send(partial(super()._send, method, url, check=False, **options))
        if check and (problem := self.advice.get(reply.status)):
            error = StatusError(reply.endpoint, reply.status)
            raise TriggerError(f"{error}; {problem.message}", key=problem.field)
        return reply.check() if check else reply
