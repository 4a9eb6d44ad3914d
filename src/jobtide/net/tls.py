"""TLS client contexts from PEM text."""

from __future__ import annotations

import hashlib
import os
import ssl
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from jobtide.api.policy import Policy
from jobtide.net.errors import NetError

_VERSIONS = {
    "TLS10": ssl.TLSVersion.TLSv1,
    "TLS11": ssl.TLSVersion.TLSv1_1,
    "TLS12": ssl.TLSVersion.TLSv1_2,
    "TLS13": ssl.TLSVersion.TLSv1_3,
}

# Weak, and keyed by a digest, so that a private key is forgotten with its last user.
_contexts: WeakValueDictionary[bytes, ssl.SSLContext] = WeakValueDictionary()


def tls_context(
    policy: Policy,
    *,
    ca: str = "",
    cert: str = "",
    key: str = "",
    key_password: str = "",
    unsafe_ssl: bool = False,
    check_hostname: bool = True,
    alpn: tuple[str, ...] = (),
) -> ssl.SSLContext:
    """A context that trusts the system's roots, the policy's CA directories and `ca`.

    Equal arguments share one context while anyone holds it, so keep it and do not change it.
    """
    settings = (policy.ca_dirs, policy.min_tls_version, ca, cert, key, key_password, unsafe_ssl)
    digest = hashlib.sha256(repr((settings, check_hostname, alpn)).encode()).digest()
    if context := _contexts.get(digest):
        return context
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = _VERSIONS[policy.min_tls_version]
    context.check_hostname = check_hostname and not unsafe_ssl
    if alpn:
        context.set_alpn_protocols(alpn)
    if unsafe_ssl:
        context.verify_mode = ssl.CERT_NONE
    else:
        # With no name to check, anyone could get a certificate that the system's roots accept.
        if check_hostname or not ca:
            context.load_default_certs()
        _trust(context, policy, ca)
    if cert or key:
        load_identity(context, cert, key, key_password)
    _contexts[digest] = context
    return context


def _trust(context: ssl.SSLContext, policy: Policy, ca: str) -> None:
    # As in Go, an intermediate certificate that is given as the CA is trusted by itself.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    for directory in policy.ca_dirs:
        for file in Path(directory).glob("*"):
            # A mounted Secret also holds directories, and often a key.
            with suppress(OSError):
                context.load_verify_locations(file)
    if ca:
        try:
            context.load_verify_locations(cadata=ca.encode("ascii", "ignore").decode())
        except (ssl.SSLError, ValueError):
            raise NetError("`ca` is not a PEM certificate") from None


def load_identity(context: ssl.SSLContext, cert: str, key: str, password: str) -> None:
    if not (cert and key):
        raise NetError("a client certificate needs both `cert` and `key`")
    try:
        with _nameless_file(cert) as cert_path, _nameless_file(key) as key_path:
            # Always a password: given None, OpenSSL would ask on the terminal.
            context.load_cert_chain(cert_path, key_path, password)
    except (ssl.SSLError, ValueError):
        raise NetError(
            "`cert` and `key` are not a matching PEM pair, or `keyPassword` is wrong"
        ) from None


@contextmanager
def _nameless_file(text: str) -> Iterator[str]:
    """The `ssl` module loads keys only from paths. On Linux this one never leaves memory."""
    linux = sys.platform == "linux"
    with os.fdopen(os.memfd_create("pem"), "w+b") if linux else tempfile.TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
