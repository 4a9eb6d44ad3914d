"""Make text safe to show: no secret, and no character that a terminal would act on."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import quote

import msgspec

# Control characters, line separators, text direction overrides, and undecodable file names.
CONTROLS = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
# Redacting a shorter value would garble the message, and the gaps would spell the secret.
_SHORTEST_SECRET = 4


class Redacted(msgspec.Struct, frozen=True):
    """The base of a value that holds a secret, so that no log or traceback shows its fields."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(…)"


def printable(text: str, limit: int) -> str:
    """One line of at most `limit` characters, with none that a terminal would act on."""
    shown = "".join(c if c.isprintable() else " " for c in text[: limit + 1])
    return shown if len(shown) <= limit else shown[: limit - 1] + "…"


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            encoded = quote(secret, safe="", errors="replace")
            text = text.replace(secret, "***").replace(encoded, "***")
    return text
