"""A trigger as every kind writes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import msgspec


class AuthRef(msgspec.Struct, frozen=True):
    name: str
    kind: Literal["TriggerAuthentication", "ClusterTriggerAuthentication"] = "TriggerAuthentication"


class TriggerSpec(msgspec.Struct, frozen=True, kw_only=True):
    index: int
    type: str
    name: str = ""
    metadata: Mapping[str, str] = {}
    """Bare numbers and booleans are already text. `includesHeld` and `staleness` are taken out."""
    auth: AuthRef | None = None
    includes_held: bool | None = None
    stale_s: float | None = None

    @property
    def label(self) -> str:
        """What status, logs and the trigger label on Jobs call this trigger."""
        return self.name or f"s{self.index}-{self.type}"

    @property
    def field(self) -> str:
        return f"spec.triggers[{self.index}]"
