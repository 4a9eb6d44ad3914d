"""Name a ScaledJob as the owner of a Job that it did not create."""

from __future__ import annotations

import msgspec

from jobtide.api.groups import GROUPS
from jobtide.api.ref import Ref
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.manifests.values import Manifest


class _Metadata(msgspec.Struct, rename="camel"):
    uid: str
    deletion_timestamp: str | None = None


class _Owner(msgspec.Struct):
    metadata: _Metadata


def reference_to(ref: Ref, uid: str) -> Manifest:
    api_version = GROUPS[ref.group].api_version
    return {"apiVersion": api_version, "kind": "ScaledJob", "name": ref.name, "uid": uid}


async def exists(api: ApiClient, ref: Ref, uid: str) -> bool:
    """Read afresh, since a Job that names an owner that is gone is collected. Raises ApiError."""
    path = path_of(GROUPS[ref.group].api_version, "scaledjobs", ref.namespace, ref.name)
    try:
        found = msgspec.json.decode((await api.request("GET", path)).body, type=_Owner).metadata
    except msgspec.DecodeError:
        raise ApiError(0, "the API server's reply cannot be read") from None
    except ApiError as error:
        if error.status == 404:
            return False
        raise
    return found.uid == uid and found.deletion_timestamp is None
