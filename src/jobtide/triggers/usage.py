"""How an object uses its triggers' counts. Each kind works this out from its own spec."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import msgspec
from msgspec.structs import replace

from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.problems import Problem
from jobtide.triggers.settings import Settings


class Usage(msgspec.Struct, frozen=True, kw_only=True):
    continuous: bool = True
    """It acts on every change and allows for a count's age. Otherwise it acts only at a poll."""
    needs_includes_held: bool = False
    """A count is of no use unless it is known whether it includes held work."""
    needs_every_count: bool = False
    """Leaving a slow trigger out could raise the result, so a pass waits for all of them."""
    counts_held: bool = True
    """The default for a trigger whose count can include held work or leave it out."""
    spares: int = 0
    """How many workers are kept waiting for work."""
    counts_takes: bool = False
    """It wants `Reading.taken` even if it is not continuous."""
    review: Callable[[Settings, TriggerSpec], Iterable[Problem]] | None = None
    """Gives warnings about a trigger that does not suit this use. It must compare by value."""


def with_defaults(settings: type[Settings], spec: TriggerSpec, counts_held: bool) -> TriggerSpec:
    """Fills in the trigger's `held_key`, unless the user wrote it."""
    key = settings.held_key
    if not key or spec.metadata.get(key, "").strip():
        return spec
    return replace(spec, metadata={**spec.metadata, key: str(counts_held).lower()})
