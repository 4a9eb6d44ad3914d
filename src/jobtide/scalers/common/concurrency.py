"""Asks several servers at once: all of them, or a host's addresses until one answers."""

from __future__ import annotations

import asyncio
import errno
import functools
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence, Set
from typing import Any, TypeVar

from jobtide.triggers import TriggerError
from jobtide.triggers.pool import close_quietly

T = TypeVar("T")
Explain = Callable[[Exception], TriggerError | None]

# Shorter, and a login that is merely slow is made twice; longer, and a dead address delays reads.
_LONGEST_HEAD_START_S = 1.0
_NOBODY_THERE = frozenset(
    (
        *(errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH),
        *(errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT),
    )
)


async def gather(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like `asyncio.gather`, but the first failure cancels the rest, and no task outlives it."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


async def first_to_answer(
    addresses: Sequence[str],
    connect: Callable[[str], Coroutine[Any, Any, T]],
    close: Callable[[T], Awaitable[object]],
    timeout_s: float,
    explain: Explain = lambda _: None,
) -> T:
    """`connect` should wait for the server's first word, since a frozen one still accepts.

    An address is tried when the one before it has failed or has had its head start, and all are
    tried within half of `timeout_s`. A fault of the settings, such as a wrong password, ends it.
    """
    if len(addresses) == 1:
        return await connect(addresses[0])
    head_start_s = min(_LONGEST_HEAD_START_S, timeout_s / 2 / len(addresses))
    untried = deque(addresses)
    attempts: set[asyncio.Task[T]] = set()
    failures: list[Exception] = []
    try:
        while untried or attempts:
            if untried:
                attempts.add(asyncio.create_task(connect(untried.popleft())))
            done, _ = await asyncio.wait(
                attempts,
                timeout=head_start_s if untried else None,
                return_when=asyncio.FIRST_COMPLETED,
            )
            for attempt in done:
                try:
                    connection = attempt.result()
                except asyncio.CancelledError:
                    # Some libraries cancel their callers' futures when a connection closes.
                    failures.append(ConnectionError())
                except Exception as error:
                    told = error if isinstance(error, TriggerError) else explain(error)
                    if told and told.setup:
                        raise
                    failures.append(error)
                else:
                    await _discard(attempts - {attempt}, close)
                    return connection
                attempts.remove(attempt)
    except BaseException:
        await _discard(attempts, close)
        raise
    raise min(failures, key=_says_little)


async def _discard(attempts: Set[asyncio.Task[T]], close: Callable[[T], Awaitable[object]]) -> None:
    for attempt in attempts:
        attempt.cancel()
    for result in await asyncio.gather(*attempts, return_exceptions=True):
        if not isinstance(result, BaseException):
            await close_quietly(functools.partial(close, result))


def _says_little(error: Exception) -> bool:
    """Many names have an address that nobody serves. A server's own refusal tells more."""
    return getattr(error.__cause__ or error, "errno", None) in _NOBODY_THERE
