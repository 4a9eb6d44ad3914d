"""Values that a fleet can share. Even an empty set takes 216 bytes, in each of its objects."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

H = TypeVar("H", bound=Hashable)

NO_ITEMS: Mapping[Any, Any] = MappingProxyType({})
NO_MEMBERS: frozenset[Any] = frozenset()


def interned(value: H) -> H:
    """An equal value that was given lately, or else this one. It must hold no secret."""
    found: H = _latest(value)
    return found


@functools.lru_cache(256, typed=True)
def _latest(value: Any) -> Any:
    return value
