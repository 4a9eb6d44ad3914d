"""The certificate with which the operator serves HTTPS: a given one, or one of its own making."""

from __future__ import annotations

import functools
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from jobtide.kube.config import ConfigError
from jobtide.net import NetError
from jobtide.net.tls import load_identity

# Its key lives only in this process's memory, so it need never expire before the process does.
_SELF_SIGNED_FOR = timedelta(days=3650)


def server_context(folder: Path | None) -> ssl.SSLContext:
    """`tls.crt` and `tls.key` in `folder` are read for each connection, so they can be renewed."""
    if folder is None:
        return _context(*_self_signed())
    loaded = functools.lru_cache(1)(_context)

    def read() -> ssl.SSLContext:
        return loaded(*[(folder / name).read_text("utf-8") for name in ("tls.crt", "tls.key")])

    try:
        latest = first = read()
    except (OSError, ValueError, NetError):
        raise ConfigError(
            f"--cert-dir {folder}: put a matching PEM pair in tls.crt and tls.key"
        ) from None

    def renew(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        nonlocal latest
        # Half way through a renewal, the two files do not match.
        with suppress(OSError, ValueError, NetError):
            latest = read()
        connection.context = latest

    first.sni_callback = renew
    return first


def _context(cert: str, key: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_identity(context, cert, key, "")
    return context


def _self_signed() -> tuple[str, str]:
    # Here, so that an operator that makes no certificate does not pay for the library's memory.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "jobtide")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(hours=1),
        not_valid_after=now + _SELF_SIGNED_FOR,
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem).decode(), secret.decode()
