"""Where the API server is, and how to prove who we are."""

from __future__ import annotations

import os
import ssl
from pathlib import Path

import msgspec

from jobtide.manifests.problems import InputError
from jobtide.net.errors import endpoint
from jobtide.net.tls import load_identity

_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class ConfigError(InputError):
    """There is no usable way to reach a cluster. The message says what to set."""


class RestConfig(msgspec.Struct, frozen=True, kw_only=True):
    server: str
    namespace: str = "default"
    authorization: str = ""
    impersonation: tuple[tuple[str, str], ...] = ()
    """Headers, of which some may repeat."""
    ca: str = ""
    cert: str = ""
    key: str = ""
    verify: bool = True
    server_name: str = ""
    proxy: str = ""
    context: str = ""
    in_cluster: bool = False

    def __repr__(self) -> str:
        return f"RestConfig({self.server})"

    def headers(self) -> list[tuple[str, str]]:
        authorization = [("Authorization", self.authorization)] if self.authorization else []
        return [*authorization, *self.impersonation]

    def tls(self) -> ssl.SSLContext:
        # Not the default context, whose strict mode in Python 3.13 rejects some clusters' CAs.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif self.ca:
            context.load_verify_locations(cadata=self.ca)
        else:
            context.load_default_certs()
        if self.cert:
            load_identity(context, self.cert, self.key, "")
        return context


def as_pod(host: str) -> RestConfig:
    folder = Path(os.environ.get("JOBTIDE_SERVICE_ACCOUNT_DIR") or _ACCOUNT)
    try:
        return RestConfig(
            server=f"https://{endpoint(host, int(os.environ.get('KUBERNETES_SERVICE_PORT', 443)))}",
            namespace=(folder / "namespace").read_text().strip(),
            authorization=f"Bearer {(folder / 'token').read_text().strip()}",
            ca=(folder / "ca.crt").read_text(),
            in_cluster=True,
        )
    except OSError as error:
        raise ConfigError(
            f"{error.filename}: {error.strerror}; set automountServiceAccountToken, or KUBECONFIG"
        ) from None
