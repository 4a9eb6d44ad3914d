"""Outbound connections to hosts that tenants choose: guarded, bounded and quiet about secrets."""

from jobtide.net.addresses import own_listener, resolve
from jobtide.net.errors import Address, NetError, StatusError
from jobtide.net.http import TENANT_HEADER, HttpClient, Reply
from jobtide.net.tls import tls_context

__all__ = [
    "TENANT_HEADER",
    "Address",
    "HttpClient",
    "NetError",
    "Reply",
    "StatusError",
    "own_listener",
    "resolve",
    "tls_context",
]
