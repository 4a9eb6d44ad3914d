"""The ways of signing in to an HTTP server that triggers have in common."""

from __future__ import annotations

import base64
import math
import ssl
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import Annotated, Literal
from urllib.parse import parse_qsl, quote_plus

from jobtide.auth.cache import Fetched
from jobtide.auth.oauth import TokenRefused, request_token
from jobtide.runtime.clock import monotonic
from jobtide.triggers import A, Context, Key, M, Problem, Settings
from jobtide.triggers.urls import host_of

Mode = Literal["bearer", "basic", "tls", "custom", "apiKey", "oauth"]
# For a token whose lifetime the server does not state. Few last less.
_LIFE_S = 300
_KEYS: dict[Mode, tuple[str, ...]] = {
    "bearer": ("bearerToken",),
    "basic": ("username", "password"),
    "custom": ("customAuthHeader", "customAuthValue"),
    "apiKey": ("apiKey", "method", "keyParamName"),
    "oauth": ("oauthTokenURI", "clientID", "clientSecret", "scopes", "endpointParams"),
}


def basic(username: str, password: str) -> str:
    """The value of an Authorization header."""
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


class OAuth(Settings, frozen=True, kw_only=True):
    """The client credentials grant."""

    token_url: Annotated[str, Key("OAuth 2: the token endpoint.", A, name="oauthTokenURI")] = ""
    client_id: Annotated[str, Key("OAuth 2: the client.", A, name="clientID")] = ""
    client_secret: Annotated[str, Key("OAuth 2: the client's secret.", A, secret=True)] = ""
    scopes: Annotated[
        tuple[str, ...], Key("OAuth 2: the scopes to ask for.", A, aliases=("scope",))
    ] = ()
    endpoint_params: Annotated[str, Key("OAuth 2: more parameters, as a=1&b=2.", A)] = ""

    def hosts(self) -> Iterator[str]:
        yield host_of(self.token_url)


class OAuthToken:
    """Fetches a token on first use, and again before it expires."""

    def __init__(
        self, settings: OAuth, context: Context, tls: ssl.SSLContext | None = None
    ) -> None:
        self._tls = tls
        self._settings = settings
        self._context = context
        self._header = ""
        self._renew_at = -math.inf

    async def header(self) -> str:
        """The value of an Authorization header."""
        if (now := monotonic()) >= self._renew_at:
            token = await self._fetch()
            self._header = f"Bearer {token.value}"
            self._renew_at = now + 0.8 * token.lifetime_s
        return self._header

    async def _fetch(self) -> Fetched[str]:
        oauth, http = self._settings, self._context.http
        await self._context.allow(oauth.token_url)
        form = dict(parse_qsl(oauth.endpoint_params), grant_type="client_credentials")
        if oauth.scopes:
            form["scope"] = " ".join(oauth.scopes)
        client = basic(quote_plus(oauth.client_id), quote_plus(oauth.client_secret))
        with suppress(TokenRefused):
            return await request_token(
                http, oauth.token_url, form, _LIFE_S, self._tls, Authorization=client
            )
        # RFC 6749 also lets a server want the client's credentials in the form.
        form |= {"client_id": oauth.client_id, "client_secret": oauth.client_secret}
        return await request_token(http, oauth.token_url, form, _LIFE_S, self._tls)


class HttpAuth(Settings, frozen=True, kw_only=True):
    modes: Annotated[
        tuple[Mode, ...], Key("How to sign in.", M, A, name="authModes", aliases=("authMode",))
    ] = ()
    bearer_token: Annotated[str, Key("For bearer.", A, aliases=("token",), secret=True)] = ""
    username: Annotated[str, Key("For basic.", A)] = ""
    password: Annotated[str, Key("For basic.", A, secret=True)] = ""
    custom_auth_header: Annotated[str, Key("For custom: the header's name.", A)] = ""
    custom_auth_value: Annotated[str, Key("For custom: its value.", A, secret=True)] = ""
    api_key: Annotated[str, Key("For apiKey.", A, M, secret=True)] = ""
    method: Annotated[Literal["header", "query"], Key("Where apiKey is sent.", M, A)] = "header"
    key_param_name: Annotated[
        str, Key("Its name there; by default X-API-KEY, or api_key in a query.", M, A)
    ] = ""
    oauth: OAuth

    def problems(self) -> Iterator[Problem]:
        if len({"bearer", "basic", "oauth"}.intersection(self.modes)) > 1:
            yield Problem("authModes", "use only one of bearer, basic and oauth")
        for mode, key, value in (
            ("bearer", "bearerToken", self.bearer_token),
            ("basic", "username", self.username),
            ("custom", "customAuthHeader", self.custom_auth_header),
            ("custom", "customAuthValue", self.custom_auth_value),
            ("apiKey", "apiKey", self.api_key),
            ("oauth", "oauthTokenURI", self.oauth.token_url),
        ):
            if mode in self.modes and not value:
                yield Problem(key, f"authModes has {mode}; give this in a TriggerAuthentication")

    def warnings(self) -> Iterator[Problem]:
        if not self.modes and (self.bearer_token or self.username or self.api_key):
            yield Problem("authModes", "is not set, so the credentials are not sent; set it")

    def unused(self, given: Set[str]) -> Iterator[str]:
        for mode, keys in _KEYS.items():
            if mode not in self.modes:
                yield from keys

    def headers(self) -> dict[str, str]:
        """For every mode but oauth, which takes an `OAuthToken`."""
        headers = {}
        if "bearer" in self.modes:
            headers["Authorization"] = f"Bearer {self.bearer_token}"
        if "basic" in self.modes:
            headers["Authorization"] = basic(self.username, self.password)
        if "custom" in self.modes:
            headers[self.custom_auth_header] = self.custom_auth_value
        if "apiKey" in self.modes and self.method == "header":
            headers[self.key_param_name or "X-API-KEY"] = self.api_key
        return headers

    def params(self) -> dict[str, str]:
        in_query = "apiKey" in self.modes and self.method == "query"
        return {self.key_param_name or "api_key": self.api_key} if in_query else {}
