"""The ways of signing in to a Kafka broker."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterator, Set
from typing import Annotated, Literal

from jobtide.scalers.common.aws import AwsCredentialSettings, msk_token, region_problems
from jobtide.scalers.common.http_auth import OAuth, OAuthToken
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.scalers.kafka.kerberos.login import KERBEROS_KEYS, Exchange, KerberosSettings, sign_in
from jobtide.triggers import A, Context, Key, M, Problem, Settings, TriggerError
from jobtide.triggers.settings import Pairs
from jobtide.triggers.urls import host_of

_MECHANISMS = {
    "plaintext": "PLAIN",
    "scram_sha256": "SCRAM-SHA-256",
    "scram_sha512": "SCRAM-SHA-512",
    "oauthbearer": "OAUTHBEARER",
    "aws_msk_iam": "OAUTHBEARER",
    "gssapi": "GSSAPI",
}
# Kafka's own limit is 16,384. With none, a server could keep a thread busy for hours.
_MOST_SCRAM_ROUNDS = 100_000


class LoginSettings(Settings, frozen=True, kw_only=True):
    tls: Annotated[Literal["enable", "disable"], Key("Whether to use TLS.", M, A)] = "disable"
    certificates: Tls
    sasl: Annotated[
        Literal[
            "none",
            "plaintext",
            "scram_sha256",
            "scram_sha512",
            "oauthbearer",
            "aws_msk_iam",
            "gssapi",
        ],
        Key("How to sign in. gssapi is Kerberos.", M, A),
    ] = "none"
    username: Annotated[str, Key("The user, or for oauthbearer the client.", A)] = ""
    password: Annotated[str, Key("Its password or secret.", A, secret=True)] = ""
    sasl_token_provider: Annotated[
        Literal["bearer", "aws_msk_iam"], Key("For oauthbearer: who gives the token.", M, A)
    ] = "bearer"
    oauth_token_endpoint_uri: Annotated[str, Key("For oauthbearer: the token endpoint.", A)] = ""
    scopes: Annotated[tuple[str, ...], Key("For oauthbearer: the scopes to ask for.", A)] = ()
    oauth_extensions: Annotated[Pairs, Key("For oauthbearer: SASL extensions.", A)] = Pairs(())
    aws_region: Annotated[str, Key("For aws_msk_iam: the cluster's region.")] = ""
    aws: AwsCredentialSettings
    kerberos: KerberosSettings

    @property
    def uses_iam(self) -> bool:
        provider = self.sasl_token_provider if self.sasl == "oauthbearer" else self.sasl
        return provider == "aws_msk_iam"

    def problems(self) -> Iterator[Problem]:
        if self.uses_iam:
            yield from region_problems(self.aws_region)
            if self.tls != "enable":
                yield Problem("tls", "aws_msk_iam needs TLS; set this to enable")
        elif self.sasl != "none":
            needed = {"username": self.username}
            if self.sasl == "gssapi":
                yield from self.kerberos.faults(self.password)
            else:
                needed["password"] = self.password
            if self.sasl == "oauthbearer":
                needed["oauthTokenEndpointUri"] = self.oauth_token_endpoint_uri
            for key in (key for key, value in needed.items() if not value):
                yield Problem(key, f"sasl is {self.sasl}; give this in a TriggerAuthentication")

    def unused(self, given: Set[str]) -> Iterator[str]:
        if self.tls != "enable":
            yield from TLS_KEYS
        if self.uses_iam or self.sasl == "none":
            yield from ("username", "password")
        if self.uses_iam or self.sasl != "oauthbearer":
            yield from ("oauthTokenEndpointUri", "scopes")
        if self.sasl != "oauthbearer":
            yield "saslTokenProvider"
        if self.sasl != "gssapi":
            yield from KERBEROS_KEYS
        if _MECHANISMS.get(self.sasl) != "OAUTHBEARER":
            yield "oauthExtensions"

    def hosts(self) -> Iterator[str]:
        yield host_of(self.oauth_token_endpoint_uri)


class Authenticator:
    """One trigger's side of the SASL conversations."""

    def __init__(self, settings: LoginSettings, context: Context) -> None:
        self._settings, self._context = settings, context
        self.tls = (
            settings.certificates.context(context.policy) if settings.tls == "enable" else None
        )
        self.mechanism = _MECHANISMS.get(settings.sasl)
        client = OAuth(
            token_url=settings.oauth_token_endpoint_uri,
            client_id=settings.username,
            client_secret=settings.password,
            scopes=settings.scopes,
        )
        self._oauth = OAuthToken(client, context)

    async def run(self, host: str, exchange: Exchange) -> None:
        settings = self._settings
        if self.mechanism == "PLAIN":
            await exchange(f"\0{settings.username}\0{settings.password}".encode())
        elif self.mechanism == "OAUTHBEARER":
            pairs = (("auth", await self._bearer(host)), *settings.oauth_extensions)
            fields = "".join(f"{name}={value}\x01" for name, value in pairs)
            # A refusal comes as a challenge, with no error code (RFC 7628). MSK also answers a
            # good token with text, so only a status marks a refusal.
            if b'"status"' in await exchange(f"n,,\x01{fields}\x01".encode()):
                raise TriggerError("the broker refuses the token", setup=True)
        elif self.mechanism == "GSSAPI":
            user, password = settings.username, settings.password
            await sign_in(settings.kerberos, self._context, user, password, host, exchange)
        else:
            await self._scram(exchange)

    async def _bearer(self, host: str) -> str:
        if not self._settings.uses_iam:
            return await self._oauth.header()
        region = self._settings.aws_region
        keys = await self._context.credentials.aws_keys(region, host=host)
        try:
            return f"Bearer {await asyncio.to_thread(msk_token, keys, region)}"
        except ImportError:
            fix = "pip install 'jobtide[aws]'"
            raise TriggerError(f"aws_msk_iam needs botocore; {fix}", setup=True) from None

    async def _scram(self, exchange: Exchange) -> None:
        from aiokafka.conn import ScramAuthenticator

        scram = ScramAuthenticator(
            loop=asyncio.get_running_loop(),
            sasl_plain_username=self._settings.username,
            sasl_plain_password=self._settings.password,
            sasl_mechanism=self.mechanism,
        )
        answer = None
        while step := await scram.step(answer):
            answer = await exchange(step[0])
            if any(int(n) > _MOST_SCRAM_ROUNDS for n in re.findall(rb"(?:^|,)i=([^,]*)", answer)):
                raise TriggerError(f"the broker asks for over {_MOST_SCRAM_ROUNDS} SCRAM rounds")
