"""What a ScaledJob and a ScaledObject write alike, and how it is checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, field

from jobtide.api.durations import parse_duration
from jobtide.api.groups import GROUPS, PAUSED_ANNOTATION, Group
from jobtide.api.options import OPTIONS_FIELD, read_options
from jobtide.api.triggers import AuthRef, TriggerSpec
from jobtide.manifests.fields import Checker, shown
from jobtide.manifests.problems import SpecError
from jobtide.manifests.shapes import Fields, doc
from jobtide.manifests.values import Manifest

S = TypeVar("S", bound=msgspec.Struct)

MAX_NAME_LENGTH = 63  # the name becomes a label value

Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]

_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_FALSE = ("0", "f", "F", "false", "False", "FALSE")


class CommonTriggerFields(Fields, frozen=True, kw_only=True):
    type: Annotated[str, Meta(min_length=1), doc("The kind of queue, such as redis.")]
    name: Annotated[str, doc("Unique among the triggers; names this one in status.")] = ""
    metadata: Annotated[dict[str, Any], doc("The trigger's settings.")] = field(
        default_factory=dict
    )
    authentication_ref: Annotated[AuthRef | None, doc("Where credentials come from.")] = None


class Metadata(msgspec.Struct):
    name: str
    namespace: str | None = None
    uid: str | None = None
    generation: int | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None

    def passed_on(self) -> dict[str, str]:
        """The annotations, less kubectl's copy of the manifest, which may hold credentials."""
        given = self.annotations or {}
        return {key: text for key, text in given.items() if "last-applied-configuration" not in key}


def is_set(annotations: Mapping[str, str] | None, key: str) -> bool:
    """Any value but a false one is true, as on KEDA."""
    return (annotations or {}).get(key, "false") not in _FALSE


def is_paused(annotations: Mapping[str, str] | None) -> bool:
    return is_set(annotations, PAUSED_ANNOTATION)


def check_group(manifest: Manifest, check: Checker) -> Group | None:
    group = next((g for g in GROUPS.values() if g.api_version == manifest.get("apiVersion")), None)
    if group is None:
        known = " or ".join(g.api_version for g in GROUPS.values())
        check.error("apiVersion", f"got {shown(manifest.get('apiVersion'))}; use {known}")
    return group


def check_metadata(given: object, check: Checker) -> Metadata:
    try:
        metadata = msgspec.convert(given, Metadata)
    except msgspec.ValidationError as error:
        fix = "give it a name, and put label and annotation values in quotes"
        check.error("metadata", f"{str(error).replace('$', 'metadata')}; {fix}")
        return Metadata("")
    if not 0 < len(metadata.name) <= MAX_NAME_LENGTH:
        check.error(
            "metadata.name", f"becomes a label value; use 1 to {MAX_NAME_LENGTH} characters"
        )
    return metadata


def check_options(annotations: Mapping[str, str], fields: type[S], check: Checker) -> S:
    try:
        given = read_options(annotations)
    except SpecError as error:
        check.errors.extend(error.problems)
        given = {}
    return check.convert(given, fields, OPTIONS_FIELD) or fields()


def check_seconds(given: int | str | None, field: str, check: Checker) -> float | None:
    if given is None:
        return None
    text = str(given).strip()
    try:
        return parse_duration(f"{text}s" if text.isdigit() else text)
    except ValueError:
        check.error(field, f"got {shown(given)}; use seconds, or a duration such as 90s or 5m")
        return None


def check_triggers(given: Sequence[CommonTriggerFields], check: Checker) -> tuple[TriggerSpec, ...]:
    triggers = tuple(trigger_spec(index, fields, check) for index, fields in enumerate(given))
    for trigger in triggers:
        if any(other.label == trigger.label for other in triggers[: trigger.index]):
            check.error(f"{trigger.field}.name", "another trigger has this name; rename one")
    return triggers


def trigger_spec(index: int, fields: CommonTriggerFields, check: Checker) -> TriggerSpec:
    path = f"spec.triggers[{index}]"
    metadata = {}
    for key, value in fields.metadata.items():
        if key == "authenticationRef" and isinstance(value, dict):
            check.error(f"{path}.metadata.{key}", "is indented too far; put it beside metadata")
        elif isinstance(value, dict | list):
            check.error(f"{path}.metadata.{key}", f"got {shown(value)}; write it as quoted text")
        elif value is not None:
            metadata[key] = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    held = metadata.pop("includesHeld", "").strip()
    if held and held not in _TRUE + _FALSE:
        check.error(f"{path}.metadata.includesHeld", f'got {shown(held)}; use "true" or "false"')
    stale = metadata.pop("staleness", "") or None
    once = metadata.get("oncePerWindow", "").strip() in _TRUE
    return TriggerSpec(
        index=index,
        type=fields.type,
        name=fields.name,
        metadata=metadata,
        auth=fields.authentication_ref,
        includes_held=held in _TRUE if held else None,
        stale_s=check_seconds(stale, f"{path}.metadata.staleness", check),
        once_per_window=once and fields.type == "cron",
    )
