"""The seam between `auth`, which finds credentials, and `triggers`, which use them."""

from __future__ import annotations

from collections.abc import Collection, Set
from typing import Literal, Protocol

from jobtide.runtime.redaction import Redacted

Cloud = Literal["aws", "azure", "gcp"]


class AuthError(Exception):
    """A credential is missing or not allowed. The message names it, and holds no secret."""


class AwsKeys(Redacted, frozen=True):
    access_key_id: str
    secret_access_key: str
    session_token: str = ""


def trimmed(value: str) -> str:
    """Without the spaces around it, unless it is binary, as a keytab is."""
    return value if "\0" in value else value.strip()


class Credentials(Protocol):
    """One trigger's credentials. Nothing is fetched until it is asked for.

    Every coroutine may raise AuthError. Tokens are cached and renewed here, so ask at each use.
    """

    async def parameter(self, name: str) -> str:
        """A parameter of the trigger's authentication object, trimmed; empty if it has none."""

    async def env(self, name: str) -> str:
        """A variable of the worker container, trimmed; empty if it has none."""

    async def pod_identity(self) -> Cloud | None:
        """The cloud whose pod identity the authentication object asks for."""

    async def is_shared(self, name: str) -> bool:
        """Whether a parameter is a value of the object's own, not one of the worker's variables."""

    def expect_hosts(self, hosts: Set[str], shared: Set[str], *, pinned: bool) -> bool:
        """Takes the trigger's hosts, and those that the object names by itself.

        If the trigger is `pinned` to the latter, the hosts that those servers name count too.
        True if the parameters must be asked for again, since a token's audience follows the host.
        """

    async def allow_host(self, host: str) -> None:
        """Raise unless these credentials may be sent to `host`."""

    async def azure_token(self, scope: str, *, host: str) -> str:
        """A bearer token of the pod identity, to be sent to `host`."""

    async def gcp_token(self, scope: str, *, host: str) -> str:
        """A bearer token from the first of KEDA's Google credential sources that is given."""

    async def gcp_project(self) -> str:
        """The project of the credentials behind the last `gcp_token`; empty if they name none."""

    async def aws_keys(self, region: str, *, host: str) -> AwsKeys:
        """Keys from the first of KEDA's AWS credential sources that is given."""

    def advice(self) -> str:
        """What may help if a server refuses these credentials; often nothing."""

    async def refresh(self) -> None:
        """Fetch again what may have gone stale unnoticed. It is cheap to call at each failure."""

    def secrets(self) -> Collection[str]:
        """Every secret value handed out so far, to be redacted from error messages."""

    async def aclose(self) -> None:
        """Forget the values, end the subscriptions and revoke what was issued."""
