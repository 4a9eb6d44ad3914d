"""The OAuth 2 token request, as Microsoft Entra and Google both take it."""

from __future__ import annotations

import re
from collections.abc import Mapping

import msgspec

from jobtide.auth.cache import CacheHandle, Fetched
from jobtide.auth.credentials import AuthError


class _Token(msgspec.Struct):
    access_token: str
    expires_in: float = 3600


async def request_token(handle: CacheHandle, url: str, form: Mapping[str, str]) -> Fetched[str]:
    reply = await handle.cache.http.request("POST", url, form=form, check=False)
    if reply.status in (400, 401):
        # Only codes of a known form: the rest of the reply is text that the server chose.
        codes = re.findall(
            rb"\b(?:invalid_(?:client|grant|request|scope)|unauthorized_client|AADSTS\d{4,8})\b",
            reply.body[:4096],
        )
        why = b", ".join(list(dict.fromkeys(codes))[:2]).decode() or f"HTTP {reply.status}"
        raise AuthError(f"{reply.endpoint} refused to issue a token: {why}")
    token = reply.check().json(_Token)
    return Fetched(token.access_token, token.expires_in)
