"""All that credentials need to know of the object that a trigger belongs to."""

from __future__ import annotations

import msgspec

from jobtide.api.ref import Ref
from jobtide.manifests.values import Manifest


class Owner(msgspec.Struct, frozen=True, kw_only=True):
    """An edit that leaves this equal, such as a new image, leaves the triggers connected."""

    ref: Ref
    service_account: str = "default"
    containers_json: bytes = b"[]"
    """Each container's name and environment. Bytes, because a fleet of decoded ones is large."""
    first_container: str = ""
    worker: str = ""
    """The container whose variables a trigger reads. Empty for the first."""


def owner_of(ref: Ref, pod_template: Manifest, worker: str = "") -> Owner:
    pod = pod_template["spec"]
    containers = [
        {key: container[key] for key in ("name", "env", "envFrom") if key in container}
        for container in pod["containers"]
    ]
    return Owner(
        ref=ref,
        service_account=pod.get("serviceAccountName") or "default",
        containers_json=msgspec.json.encode(containers),
        first_container=containers[0].get("name", ""),
        worker=worker,
    )
