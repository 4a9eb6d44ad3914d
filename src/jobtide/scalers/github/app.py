"""Signs in to GitHub as an installation of an App."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing

import msgspec

from jobtide.api.policy import Policy
from jobtide.net import HttpClient, Reply
from jobtide.runtime.clock import monotonic
from jobtide.triggers import TriggerError

Send = Callable[[str, str, Mapping[str, str]], Awaitable[Reply]]
"""Takes a method, a URL and headers, and makes the request within the rate limit."""

# A token lasts an hour. Timed here, since GitHub's expiry is by another clock.
_RENEW_S = 50 * 60


class _TokenReply(msgspec.Struct):
    token: str


class Installation:
    """Fetches a token on first use, renews it, and revokes it at the end."""

    def __init__(self, policy: Policy, api: str, app: str, installation: int, key: str) -> None:
        self._policy, self._api = policy, api
        self._app, self._installation, self._key = app, installation, key
        self._lock = asyncio.Lock()
        self._token = ""
        self._renew_at = -math.inf

    async def token(self, send: Send) -> str:
        async with self._lock:
            if (now := monotonic()) >= self._renew_at:
                self._token = await self._fetch(send)
                self._renew_at = now + _RENEW_S
            return self._token

    def invalidate(self) -> None:
        """GitHub has refused the token."""
        self._renew_at = -math.inf

    async def aclose(self) -> None:
        if self._token:
            headers = {"Authorization": f"Bearer {self._token}"}
            # Not a trigger's client, which closes with the last trigger of its namespace.
            async with aclosing(HttpClient(self._policy)) as http:
                await http.request("DELETE", f"{self._api}/installation/token", headers=headers)

    async def _fetch(self, send: Send) -> str:
        url = f"{self._api}/app/installations/{self._installation}/access_tokens"
        headers = {"Authorization": f"Bearer {await asyncio.to_thread(self._sign)}"}
        reply = await send("POST", url, headers)
        if reply.status in (401, 404):
            fix = "check applicationID, installationID and appKey"
            raise TriggerError(f"GitHub does not accept the App; {fix}", setup=True)
        return reply.check().json(_TokenReply).token

    def _sign(self) -> str:
        """Imports here, so that a personal access token needs no extra."""
        try:
            import jwt
            from jwt.algorithms import RSAAlgorithm
        except ImportError:
            fix = "pip install 'jobtide[github]'"
            raise TriggerError(f"a GitHub App needs pyjwt; {fix}", setup=True) from None
        # Dated back against clock drift. GitHub allows ten minutes at most.
        now = int(time.time())
        claims = {"iss": self._app, "iat": now - 60, "exp": now + 480}
        try:
            key = RSAAlgorithm(RSAAlgorithm.SHA256).prepare_key(self._key)
            return jwt.encode(claims, key, "RS256")  # type: ignore[arg-type]
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise TriggerError("appKey is not an RSA private key in PEM", setup=True) from None
