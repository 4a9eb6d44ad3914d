"""The OAuth 2 token request, for Microsoft Entra, Google and any server that a trigger names."""

from __future__ import annotations

import re
import ssl
from collections.abc import Mapping
from typing import Annotated

import msgspec

from jobtide.auth.cache import Fetched
from jobtide.net import HttpClient, StatusError


class TokenRefused(StatusError):
    """The server does not accept the client or its request."""


class _Token(msgspec.Struct):
    access_token: str
    # Some servers give it as text, and some not at all.
    expires_in: float | Annotated[str, msgspec.Meta(pattern=r"^[0-9]+(\.[0-9]+)?$")] | None = None


async def request_token(
    http: HttpClient,
    url: str,
    form: Mapping[str, str],
    default_s: float = 3600,
    tls: ssl.SSLContext | None = None,
    /,
    **headers: str,
) -> Fetched[str]:
    """`default_s` is the lifetime where the server states none. The clouds' tokens last an hour."""
    reply = await http.request("POST", url, form=form, headers=headers, tls=tls, check=False)
    if reply.status in (400, 401):
        # Only codes of a known form: the rest of the reply is text that the server chose.
        codes = re.findall(
            rb"\b(?:invalid_(?:client|grant|request|scope)|unauthorized_client|AADSTS\d{4,8})\b",
            reply.body[:4096],
        )
        why = b", ".join(list(dict.fromkeys(codes))[:2]).decode() or f"HTTP {reply.status}"
        message = f"{reply.endpoint} refused to issue a token: {why}"
        raise TokenRefused(reply.endpoint, reply.status, message)
    token = reply.check().json(_Token)
    lifetime_s = default_s if token.expires_in is None else float(token.expires_in)
    return Fetched(token.access_token, lifetime_s)
