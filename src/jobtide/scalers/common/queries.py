"""What the triggers that count with a user's query have in common."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Annotated, Any

from jobtide.triggers import Key, Problem, Reading, Settings, TriggerError
from jobtide.triggers.settings import Duration

NOT_READ_ONLY = "runs in a read-only transaction; remove what writes or locks rows (FOR UPDATE)"
TOO_SLOW = "the query ran out of time; make it faster, or raise timeout"
_LONGEST_S = 300

Timeout = Annotated[Duration, Key("How long a query may run. Only in jobtide.")]


def timeout_problems(timeout: float) -> Iterator[Problem]:
    if not 0 < timeout <= _LONGEST_S:
        yield Problem("timeout", f"use a duration above 0 and up to {_LONGEST_S}s")


class Queries(Settings, frozen=True, kw_only=True):
    query: Annotated[str, Key("Counts the work.")]
    held_query: Annotated[
        str,
        Key("With includesHeld false: counts work that is taken, not finished. Only in jobtide."),
    ] = ""
    timeout: Timeout = Duration(10)

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.query, self.held_query) if self.held_query else (self.query,)

    @property
    def total_s(self) -> float:
        return self.timeout * len(self.texts)

    def problems(self) -> Iterator[Problem]:
        yield from timeout_problems(self.timeout)
        for key, text in (("query", self.query), ("heldQuery", self.held_query)):
            if "\0" in text:
                yield Problem(key, "holds a NUL character; remove it")


def number_in(row: Sequence[Any] | None) -> float:
    """The number in the first row of an SQL query's result."""
    if row is None:
        raise TriggerError("the query returned no row; make it return one, as count(*) does")
    if len(row) != 1:
        raise TriggerError(f"the query returned {len(row)} columns; select one", setup=True)
    if row[0] is None:
        raise TriggerError("the query returned NULL; wrap it in COALESCE(…, 0)")
    if type(row[0]) in (int, float, Decimal, str, bytes):
        with contextlib.suppress(ValueError):
            return float(row[0])
    raise TriggerError("the query returned something other than a number", setup=True)


def reading(settings: Settings, numbers: Sequence[float]) -> Reading:
    """From the results of `Queries.texts`."""
    count, held = numbers[0], numbers[1] if numbers[1:] else None
    if held is not None and not 0 <= held < math.inf:
        raise TriggerError("heldQuery returned a number that is negative or not finite")
    return settings.reading(count, held=held)
