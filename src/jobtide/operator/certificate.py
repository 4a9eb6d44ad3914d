"""The certificate with which the operator serves HTTPS: a given one, or one of its own making."""

from __future__ import annotations

import functools
import ssl
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self

from jobtide.kube.config import ConfigError
from jobtide.net import NetError
from jobtide.net.tls import load_identity

# Nothing checks it, so it need never expire before the process does.
_UNCHECKED_FOR = timedelta(days=3650)


class Pair(NamedTuple):
    """As PEM."""

    cert: str
    key: str


class ServerContext(ssl.SSLContext):
    """Gives each connection the certificate, and the CA for clients' certificates, of that moment.

    A client need not have a certificate. If it has one, it must be of that CA.
    """

    def __new__(cls, *_: object) -> Self:
        return super().__new__(cls, ssl.PROTOCOL_TLS_SERVER)

    def __init__(self, pair: Callable[[], Pair], client_ca: Callable[[], str] = str) -> None:
        self._pair, self._client_ca = pair, client_ca
        self._made = functools.lru_cache(1)(_Context)

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        return self._made(self._pair(), self._client_ca()).wrap_bio(*arguments, **options)

    def verified_by_current_ca(self, connection: ssl.SSLObject) -> bool:
        made = connection.context
        return isinstance(made, _Context) and made.client_ca == self._client_ca()


class _Context(ssl.SSLContext):
    def __new__(cls, *_: object) -> Self:
        return super().__new__(cls, ssl.PROTOCOL_TLS_SERVER)

    def __init__(self, pair: Pair, client_ca: str) -> None:
        self.client_ca = client_ca
        load_identity(self, *pair, "")
        if client_ca:
            self.load_verify_locations(cadata=client_ca)
            self.verify_mode = ssl.CERT_OPTIONAL
            # As in Kubernetes, the CA may itself be signed by another.
            self.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN


def server_context(folder: Path | None) -> ssl.SSLContext:
    if folder:
        return ServerContext(from_folder(folder))
    pair = self_signed("jobtide", _UNCHECKED_FOR)
    return ServerContext(lambda: pair)


def from_folder(folder: Path) -> Callable[[], Pair]:
    """`tls.crt` and `tls.key` are read at each call, so they can be renewed. Raises ConfigError."""
    check = functools.lru_cache(1)(_Context)

    def read() -> Pair:
        pair = Pair(*[(folder / name).read_text("utf-8") for name in ("tls.crt", "tls.key")])
        check(pair, "")
        return pair

    try:
        latest = read()
    except (OSError, ValueError, NetError):
        raise ConfigError(
            f"certificate folder {folder}: put a matching PEM pair in tls.crt and tls.key"
        ) from None

    def current() -> Pair:
        nonlocal latest
        # Half way through a renewal, the two files do not match.
        with suppress(OSError, ValueError, NetError):
            latest = read()
        return latest

    return current


def self_signed(host: str, lifetime: timedelta) -> Pair:
    # Here, so that an operator that makes no certificate does not pay for the library's memory.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    serial = x509.random_serial_number()
    # Clients look a trusted certificate up by its subject, so no two share one.
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"jobtide {serial:x}")])
    certificate = (
        x509.CertificateBuilder(
            issuer_name=name,
            subject_name=name,
            public_key=key.public_key(),
            serial_number=serial,
            not_valid_before=now - timedelta(hours=1),
            not_valid_after=now + lifetime,
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Pair(certificate.public_bytes(pem).decode(), secret.decode())
