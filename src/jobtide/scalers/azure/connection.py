"""Azure's connection strings, and the signatures of Service Bus and Event Hubs."""

from __future__ import annotations

import base64
import hmac
import re
import time
from collections.abc import Mapping
from urllib.parse import quote, urlencode

from jobtide.triggers import TriggerError


def fields_of(connection: str) -> dict[str, str]:
    """Those of `Name=value;Name=value`, with names in lower case."""
    pairs = (field.partition("=") for field in connection.split(";"))
    return {name.strip().lower(): value.strip() for name, _, value in pairs if value}


def storage_url(fields: Mapping[str, str], service: str) -> str:
    """Empty if the connection string names none."""
    account = fields.get("accountname", "")
    scheme = fields.get("defaultendpointsprotocol", "https")
    suffix = fields.get("endpointsuffix", "core.windows.net")
    usual = account and f"{scheme}://{account}.{service}.{suffix}"
    return fields.get(f"{service}endpoint", usual).rstrip("/")


def namespace_url(fields: Mapping[str, str]) -> str:
    """Of Service Bus or Event Hubs. Only an emulator's is plain HTTP."""
    address = re.fullmatch(r"\w+://([\w.:-]+)/?", fields.get("endpoint", ""))
    has_key = {"sharedaccesskeyname", "sharedaccesskey"} <= fields.keys()
    if not address or not (has_key or "sharedaccesssignature" in fields):
        form = "Endpoint=sb://…;SharedAccessKeyName=…;SharedAccessKey=…"
        raise TriggerError(f"use the form {form}, or pod identity", key="connection")
    emulated = fields.get("usedevelopmentemulator", "").lower() == "true"
    return f"{'http' if emulated else 'https'}://{address[1]}"


def shared_access_signature(fields: Mapping[str, str], resource: str) -> str:
    """The connection string's own, or one for the resource that lasts an hour."""
    if signature := fields.get("sharedaccesssignature"):
        return signature
    resource, expiry = resource.lower(), int(time.time()) + 3600
    signed = f"{quote(resource, safe='')}\n{expiry}".encode()
    digest = base64.b64encode(hmac.digest(fields["sharedaccesskey"].encode(), signed, "sha256"))
    parts = {"sr": resource, "sig": digest, "se": expiry, "skn": fields["sharedaccesskeyname"]}
    return f"SharedAccessSignature {urlencode(parts)}"
