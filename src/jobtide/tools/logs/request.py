"""What `jobtide logs` was asked for, and where its lines go."""

from __future__ import annotations

from typing import Protocol

import msgspec


class Request(msgspec.Struct, frozen=True, kw_only=True):
    failed: bool = False
    follow: bool = False
    tail: int = -1
    """How many lines to show of each log that is already there. All, if it is negative."""
    since: float = 0
    container: str = ""
    timestamps: bool = False
    most_streams: int = 20


class Sink(Protocol):
    """It may wait for a slow reader. No text that it gets can be trusted."""

    def lines(self, source: str, lines: list[str]) -> None: ...

    def note(self, text: str) -> None: ...
