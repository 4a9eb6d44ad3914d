"""What can be said of a trigger without reaching its server or its Secrets."""

from __future__ import annotations

from collections.abc import Container

from msgspec.structs import replace

from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.problems import Problem, SpecError
from jobtide.triggers.binding import bind_offline
from jobtide.triggers.catalog import find
from jobtide.triggers.settings import Settings


def check_trigger(
    spec: TriggerSpec, *, local: bool = False
) -> tuple[tuple[Problem, ...], tuple[Problem, ...]]:
    """Errors and warnings, with full field paths. Needs no extra to be installed."""
    try:
        bound = bind_offline(find(spec, local=local).settings_type, spec)
    except SpecError as error:
        return error.problems, ()
    return bound.errors, bound.warnings


def offline_settings(spec: TriggerSpec) -> Settings:
    """As far as the metadata gives them. Raises SpecError for a type that is not installed."""
    return bind_offline(find(spec, local=True).settings_type, spec).settings


def named_hosts(spec: TriggerSpec, parameters: Container[str]) -> frozenset[str] | None:
    """The hosts that the ScaledJob names, beside an authentication object with these `parameters`.

    Empty if the object names them, and None if a variable of the worker may. With the values at
    hand, `Bound.hosts` and `Bound.shared_hosts` give the whole answer. Raises SpecError for a
    type that is not installed.
    """
    kind = find(spec, local=True).settings_type
    bound = bind_offline(kind, spec, parameters)
    direct = {key: text for key, text in spec.metadata.items() if not key.endswith("FromEnv")}
    without = bind_offline(kind, replace(spec, metadata=direct), parameters)
    return bound.hosts or (None if set(without.errors) - set(bound.errors) else frozenset())
