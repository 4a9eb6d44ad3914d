"""The JSON Schema of each trigger's metadata."""

from __future__ import annotations

import typing
from typing import Any, Literal

from jobtide.triggers.binding import QUIET_KEYS
from jobtide.triggers.catalog import load
from jobtide.triggers.settings import A, Duration, Field, Role, all_fields, unwrap
from jobtide.triggers.values import BOOLEANS, NUMBER, WHOLE

_BOOLEAN = {"enum": [True, False, *BOOLEANS, ""]}
_SCALAR = {"type": ["string", "number", "boolean"]}


def metadata_schema(trigger_type: str) -> dict[str, Any]:
    """Unknown keys pass, since jobtide only warns of them. See also `target_schema`."""
    properties: dict[str, Any] = dict.fromkeys(QUIET_KEYS, _SCALAR)
    properties["includesHeld"] = _BOOLEAN | {
        "description": "Whether the count includes work that a worker has taken."
    }
    for field in all_fields(load(trigger_type).settings_type):
        for name in field.metadata_names:
            properties[name] = (
                _value(field) | {"description": field.key.doc}
                if name in field.names
                else {
                    "type": "string",
                    "description": f"The worker's variable that holds {field.names[0]}.",
                }
            )
    return {"type": "object", "properties": properties} | _required(trigger_type, targets=False)


def target_schema(trigger_type: str) -> dict[str, Any]:
    """What the metadata must also have, unless a formula takes the place of its target."""
    return _required(trigger_type, targets=True)


def _required(trigger_type: str, *, targets: bool) -> dict[str, Any]:
    required = [
        {"anyOf": [{"required": [name]} for name in field.metadata_names]}
        for field in all_fields(load(trigger_type).settings_type)
        if field.required and A not in field.key.places and (field.role is Role.TARGET) == targets
    ]
    return {"allOf": required} if required else {}


def _value(field: Field) -> dict[str, Any]:
    kind, _ = unwrap(field.type)
    if typing.get_origin(kind) is Literal:
        choices = typing.get_args(kind)
        # The enum is for completion; the pattern lets any case through, as binding does.
        either = "|".join(
            "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in x) for x in choices
        )
        return {"anyOf": [{"enum": list(choices)}, {"type": "string", "pattern": f"^({either})?$"}]}
    if kind is bool:
        return dict(_BOOLEAN)
    if kind is int:
        return {"type": ["string", "integer"], "pattern": rf"^\s*({WHOLE})?\s*$"}
    if kind is float:
        return {"type": ["string", "number"], "pattern": rf"^\s*({NUMBER})?\s*$"}
    if kind is Duration:
        return {"type": ["string", "integer"]}
    return dict(_SCALAR)
