"""Failures to reach a host, in words that are safe for status and events."""

from __future__ import annotations

from http import HTTPStatus


class NetError(Exception):
    """Names the host, the port and the cause; never a path, query, password or reply."""


class StatusError(NetError):
    """The server answered, with a status outside 2xx."""

    def __init__(self, endpoint: str, status: int, message: str = "") -> None:
        # The standard phrase, because the server's own is text that it chose.
        phrase = next((known.phrase for known in HTTPStatus if known == status), "")
        super().__init__(message or f"{endpoint}: HTTP {status} {phrase}".rstrip())
        self.status = status


def endpoint(host: str, port: int | None) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
