"""Why a backlog is unknown, in words that are safe for status, events and logs."""

from __future__ import annotations

from typing import TypeVar

ErrorT = TypeVar("ErrorT", bound=Exception)


class TriggerError(Exception):
    """The backlog is unknown. Give the cause in your own words: never quote a reply.

    `setup` says that the settings or credentials are at fault. `key` names the metadata key to
    change, and implies `setup`.
    """

    def __init__(self, message: str, *, setup: bool = False, key: str = "") -> None:
        super().__init__(message)
        self.setup = setup or bool(key)
        self.key = key


def detached(error: ErrorT) -> ErrorT:
    """For an error that is kept. Its traceback and its cause would keep whole replies with it."""
    error.__context__ = error.__cause__ = None
    return error.with_traceback(None)
