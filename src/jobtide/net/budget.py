"""A bound on the bytes of replies that one tenant has in memory."""

from __future__ import annotations

import asyncio
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

_current: ContextVar[Account | None] = ContextVar("account", default=None)


class Budget:
    """Past the limit, one account goes on and the others wait, so that all finish in turn."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._used = 0
        self._overdrawn: Account | None = None
        self._waiting: dict[asyncio.Future[None], Account] = {}

    def account(self) -> AbstractContextManager[Account]:
        """For one piece of work. Inside another of the same task, it is that one.

        Tasks share none, since an overdrawn account has no bound but that of one reply at a time.
        """
        task, outer = asyncio.current_task(), _current.get()
        if outer and outer.budget is self and outer.task is task:
            return nullcontext(outer)
        return Account(self, task)

    def _admits(self, account: Account) -> bool:
        if self._used >= self._limit and self._overdrawn is None:
            self._overdrawn = account
        return self._used < self._limit or self._overdrawn is account

    def _wake(self) -> None:
        for turn, account in self._waiting.items():
            if not turn.done() and self._admits(account):
                turn.set_result(None)


class Account:
    __slots__ = ("_token", "budget", "closed", "held", "task", "waited")

    def __init__(self, budget: Budget, task: object) -> None:
        self.budget, self.task = budget, task
        self.held = 0
        self.closed = self.waited = False

    def __enter__(self) -> Account:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        if self.held or self.budget._overdrawn is self:
            self.release(self.held)
        self.closed = True

    async def take(self, size: int) -> None:
        budget = self.budget
        if not (self.closed or budget._admits(self)):
            self.waited = True
            budget._waiting[turn := asyncio.get_running_loop().create_future()] = self
            try:
                await turn
            finally:
                del budget._waiting[turn]
        if not self.closed:
            self.held += size
            budget._used += size

    def release(self, size: int) -> None:
        if self.closed:
            return
        self.held -= size
        self.budget._used -= size
        if self.held == 0 and self.budget._overdrawn is self:
            self.budget._overdrawn = None
        self.budget._wake()
