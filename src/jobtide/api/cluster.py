"""The seam through which triggers and credentials see their surroundings.

The Kubernetes backend implements `Cluster` over the API server, the local one over files.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

import msgspec

from jobtide.manifests.values import Manifest

Kind = Literal[
    "Secret", "ConfigMap", "ServiceAccount", "TriggerAuthentication", "ClusterTriggerAuthentication"
]


class ObjectKey(msgspec.Struct, frozen=True):
    kind: Kind
    namespace: str
    """Empty for a ClusterTriggerAuthentication."""
    name: str
    group: str = ""
    """The API group, for the two authentication kinds."""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}".replace(" /", " ")


class PodPlace(msgspec.Struct, frozen=True):
    phase: str
    node: str


class Endpoint(msgspec.Struct, frozen=True):
    addresses: tuple[str, ...]
    """One for each IP family."""
    ports: tuple[int, ...]


class ClusterError(Exception):
    """The look-up failed, so the answer is unknown. The message is fit to show."""


class Cluster(Protocol):
    async def get(self, key: ObjectKey) -> Manifest | None:
        """The object as the API server returns it (a Secret's `data` is base64), or None."""

    def on_change(self, key: ObjectKey, changed: Callable[[], None]) -> Callable[[], None]:
        """Call `changed` when the object may have appeared, changed or gone.

        Subscribe before `get`. Returns the function that ends the subscription.
        """

    async def request_token(
        self, namespace: str, account: str, lifetime_s: int, audiences: Sequence[str]
    ) -> str:
        """A bound token for a ServiceAccount."""

    async def api_audiences(self, namespace: str, account: str) -> Sequence[str]:
        """The audiences that the API server accepts, learned from a token of this account."""

    async def pods(self, namespace: str, selector: str) -> list[PodPlace]:
        """The pods that match a label selector."""

    async def endpoints(self, namespace: str, service: str) -> list[Endpoint]:
        """One for each ready pod of a Service."""
