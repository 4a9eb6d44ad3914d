"""How a fault in a manifest is told: the field, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec


class Problem(msgspec.Struct, frozen=True):
    field: str
    """A path such as `spec.triggers[0].metadata.listLength`."""
    message: str
    """What is wrong, then the fix. Never holds a secret."""

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message

    def under(self, prefix: str) -> Problem:
        return Problem(f"{prefix}.{self.field}" if self.field else prefix, self.message)


class InputError(Exception):
    """A file or a setting cannot be used, so the command ends. The message is fit to show."""


class SpecError(Exception):
    """Every problem found in one object."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("; ".join(map(str, self.problems)))
