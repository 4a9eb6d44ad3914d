"""Go through a whole fleet without keeping its passes waiting.

A thread alone would not do: it takes the interpreter's lock for 5 ms each time that the event loop
touches a socket.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")

_SLICE = 64
# Shorter turns would cost little, but a busy loop is slow to give the next one.
_TURN_S = 0.001


def slices(items: Iterable[T], weigh: Callable[[T], int] = lambda _: 1) -> Iterator[list[T]]:
    some, weight = list[T](), 0
    for item in items:
        some.append(item)
        if (weight := weight + weigh(item)) >= _SLICE:
            yield some
            some, weight = [], 0
    if some:
        yield some


async def in_turns(steps: Iterable[T]) -> AsyncIterator[T]:
    """Gives the loop back whenever making and using the steps has taken a turn's time."""
    ends_at = perf_counter() + _TURN_S
    for step in steps:
        yield step
        if perf_counter() >= ends_at:
            await asyncio.sleep(0)
            ends_at = perf_counter() + _TURN_S


class InTurns(list[T]):
    """For a library to go through in a thread, which then waits for the loop after each turn."""

    def __init__(self, items: Iterable[T]) -> None:
        super().__init__(items)
        self._loop = asyncio.get_running_loop()

    def __iter__(self) -> Iterator[T]:
        ends_at = 0.0
        for item in super().__iter__():
            if perf_counter() >= ends_at:
                turned = threading.Event()
                self._loop.call_soon_threadsafe(turned.set)
                # The loop may have stopped.
                turned.wait(timeout=1)
                ends_at = perf_counter() + _TURN_S
            yield item
