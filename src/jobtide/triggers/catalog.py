"""Finds a trigger's class by its type, through the entry point group `jobtide.triggers`."""

from __future__ import annotations

import difflib
import functools
import importlib
from importlib import metadata
from typing import Any

from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.problems import Problem, SpecError
from jobtide.runtime.redaction import printable
from jobtide.triggers.base import Trigger


@functools.cache
def _entry_points() -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group="jobtide.triggers")}


def trigger_types() -> list[str]:
    """Every installed type."""
    return sorted(_entry_points())


@functools.cache
def load(name: str) -> type[Trigger[Any]]:
    """Imports the trigger's module, but not the libraries that it needs only to run."""
    found: type[Trigger[Any]] = _entry_points()[name].load()
    return found


def find(spec: TriggerSpec, *, local: bool) -> type[Trigger[Any]]:
    """Raises SpecError if this type cannot run here."""
    if spec.type not in _entry_points():
        raise _refusal(spec, _unknown(spec.type))
    try:
        found = load(spec.type)
    except Exception as error:  # Another package's module can fail in any way.
        why = f"{type(error).__name__}: {printable(str(error), 120)}"
        raise _refusal(spec, f"{spec.type} cannot be loaded ({why}); reinstall it") from error
    if found.local_only and not local:
        raise _refusal(spec, f"{spec.type} works only with `jobtide run`, not in a cluster")
    return found


def import_libraries(trigger: type[Trigger[Any]], spec: TriggerSpec) -> None:
    """Slow, so call it in a thread. Raises SpecError if an extra is not installed."""
    for library in trigger.libraries:
        try:
            importlib.import_module(library)
        except ImportError as error:
            fix = f"pip install 'jobtide[{trigger.extra}]'" if trigger.extra else "install it"
            raise _refusal(spec, f"{spec.type} needs {library}; {fix}") from error


def _refusal(spec: TriggerSpec, message: str) -> SpecError:
    return SpecError([Problem(f"{spec.field}.type", message)])


def _unknown(name: str) -> str:
    if name in ("cpu", "memory"):
        return f"{name} measures running pods and cannot start Jobs; remove this trigger"
    near = difflib.get_close_matches(name[:100].lower(), trigger_types(), 1)
    otherwise = "install the package that adds it, or use external, prometheus or metrics-api"
    fix = f"did you mean {near[0]}?" if near else otherwise
    return f'unknown type "{printable(name, 60)}"; {fix}'
