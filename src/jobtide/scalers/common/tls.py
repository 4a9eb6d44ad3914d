"""The TLS settings that triggers have in common."""

from __future__ import annotations

import ssl
from typing import Annotated

from msgspec.structs import asdict

from jobtide.api.policy import Policy
from jobtide.net import NetError, tls_context
from jobtide.triggers import A, Key, Settings, TriggerError

TLS_KEYS = ("unsafeSsl", "ca", "cert", "key", "keyPassword")
"""For `Settings.unused`, where TLS is off."""


class Tls(Settings, frozen=True, kw_only=True):
    unsafe_ssl: Annotated[bool, Key("Do not check the server's certificate.")] = False
    ca: Annotated[str, Key("A CA certificate to trust, as PEM.", A)] = ""
    cert: Annotated[str, Key("A client certificate, as PEM.", A)] = ""
    key: Annotated[str, Key("The client certificate's key, as PEM.", A, secret=True)] = ""
    key_password: Annotated[str, Key("The password of that key.", A, secret=True)] = ""

    def context(
        self, policy: Policy, *, check_hostname: bool = True, alpn: tuple[str, ...] = ()
    ) -> ssl.SSLContext:
        """Slow to make, and shared while it is held: ask once, in `start`."""
        try:
            return tls_context(policy, **asdict(self), check_hostname=check_hostname, alpn=alpn)
        except NetError as error:
            raise TriggerError(str(error), setup=True) from None
