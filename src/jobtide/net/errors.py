"""Failures to reach a host, in words that are safe for status and events."""

from __future__ import annotations

import os
import socket
import ssl
from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple


class NetError(Exception):
    """Names the host, the port and the cause; never a path, query, password or reply."""


class StatusError(NetError):
    """The server answered, with a status outside 2xx."""

    def __init__(self, endpoint: str, status: int, message: str = "") -> None:
        # The standard phrase, because the server's own is text that it chose.
        phrase = next((known.phrase for known in HTTPStatus if known == status), "")
        super().__init__(message or f"{endpoint}: HTTP {status} {phrase}".rstrip())
        self.status = status


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return endpoint(self.host, self.port)


def endpoint(host: str, port: int | None) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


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
