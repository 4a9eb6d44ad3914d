"""A trigger as every kind writes it, and what it knows of the object that it belongs to."""

from __future__ import annotations

import functools
import re
import zlib
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec

from jobtide.api.ref import Ref
from jobtide.manifests.shapes import doc
from jobtide.manifests.values import Manifest


class AuthRef(msgspec.Struct, frozen=True):
    name: Annotated[str, doc("The name of the authentication object.")]
    kind: Annotated[
        Literal["TriggerAuthentication", "ClusterTriggerAuthentication"], doc("Its kind.")
    ] = "TriggerAuthentication"


class TriggerSpec(msgspec.Struct, frozen=True, kw_only=True):
    index: int
    type: str
    name: str = ""
    metadata: Mapping[str, str] = {}
    """Bare numbers and booleans are already text. `includesHeld` and `staleness` are taken out."""
    auth: AuthRef | None = None
    includes_held: bool | None = None
    stale_s: float | None = None
    once_per_window: bool = False
    in_formula: bool = False
    """Only its count is used, so it needs no target."""

    @property
    def label(self) -> str:
        """What status and logs call this trigger."""
        return self.name or f"s{self.index}-{self.type}"

    @property
    def label_value(self) -> str:
        """What the trigger label on Jobs calls it."""
        return label_value(self.label)

    @property
    def field(self) -> str:
        return f"spec.triggers[{self.index}]"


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
        first_container=containers[0].get("name", "") if containers else "",
        worker=worker,
    )


@functools.lru_cache(1024)
def label_value(text: str) -> str:
    """A trigger's name can be any text; a label's value cannot. Different names stay different."""
    value = re.sub(r"[^A-Za-z0-9_.-]+", "-", text)[:63].strip("_.-")
    if value == text:
        return text
    return f"{value[:54]}-{zlib.crc32(text.encode()):08x}".lstrip("-")
