"""Why a backlog is unknown, in words that are safe for status, events and logs."""

from __future__ import annotations

import os
import socket
import ssl
from collections.abc import Iterator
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


def cause_of(error: BaseException) -> str:
    """Never the error's own message, in which libraries quote replies and connection strings."""
    for link in _chain(error):
        match link:
            case ssl.SSLCertVerificationError():
                return f"the server's certificate is not trusted: {link.verify_message}"
            case ssl.SSLError():
                return f"TLS failed: {link.reason or 'no handshake'}"
            case socket.gaierror():
                return "the name does not resolve"
            case TimeoutError():
                return "no answer in time"
            case OSError(errno=int(code)):
                return os.strerror(code).lower()
            case EOFError() | ConnectionError():
                return "the server closed the connection"
    return f"the read failed with {type(error).__name__}"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__
