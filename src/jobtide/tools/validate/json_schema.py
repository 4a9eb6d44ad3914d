"""A JSON Schema for editors, made from the types that `validate` checks with."""

from __future__ import annotations

from typing import Any

import msgspec

from jobtide.api.common import MAX_NAME_LENGTH
from jobtide.api.crds import SPEC_TYPES, groups_of
from jobtide.api.jobpool import POOL_KIND
from jobtide.api.scaledobject.triggers import RESOURCES
from jobtide.manifests.shapes import ANY, Shape
from jobtide.manifests.values import Manifest
from jobtide.tools.validate.shapes import manifest_shape
from jobtide.triggers.catalog import trigger_types
from jobtide.triggers.schema import metadata_schema, target_schema

_REF = "#/definitions/{name}"
_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
}
_RESOURCE = {
    "metricType": {"enum": ["Utilization", "AverageValue"]},
    "metadata": {
        "properties": {
            "value": {
                "type": ["string", "number"],
                "description": "A percentage of the request, or with AverageValue a quantity.",
            },
            "containerName": {"type": "string", "description": "Measure only this container."},
        },
        "required": ["value"],
    },
}


def json_schema() -> Manifest:
    """Other kinds pass, so that it can be set for files that mix them."""
    specs, definitions = msgspec.json.schema_components(SPEC_TYPES.values(), ref_template=_REF)
    for definition in definitions.values():
        definition["additionalProperties"] = False
    root = manifest_shape("ScaledJob").fields
    job_spec = _schema(root["spec"].fields["jobTargetRef"], definitions)
    definitions["SpecFields"]["properties"]["jobTargetRef"] = job_spec
    _add_trigger_types(definitions)
    metadata = _schema(root["metadata"], definitions)

    def whole(kind: str, spec: Manifest) -> Manifest:
        versions = [group.api_version for group in groups_of(kind).values()]
        properties = {"apiVersion": {"enum": versions}, "metadata": metadata, "spec": spec}
        return _when("kind", kind, properties, required=list(properties))

    short_name = {"metadata": {"properties": {"name": {"maxLength": MAX_NAME_LENGTH}}}}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "jobtide manifests",
        "properties": {"kind": {"examples": list(SPEC_TYPES)}},
        "allOf": [
            *map(whole, SPEC_TYPES, specs),
            *(_when("kind", kind, short_name) for kind in ("ScaledJob", "ScaledObject", POOL_KIND)),
        ],
        "definitions": dict(sorted(definitions.items())),
    }


def _add_trigger_types(definitions: Manifest) -> None:
    types = trigger_types()
    keys, targets = ({"$ref": _REF.format(name=name)} for name in ("TriggerKeys", "TriggerTargets"))
    definitions["TriggerKeys"] = {
        "allOf": [_when("type", name, {"metadata": metadata_schema(name)}) for name in types]
    }
    definitions["TriggerTargets"] = {
        "allOf": [_when("type", t, {"metadata": need}) for t in types if (need := target_schema(t))]
    }
    of_job, of_object = definitions["TriggerFields"], definitions["MetricTriggerFields"]
    # Examples, not an enum, because other packages add types.
    of_job["properties"]["type"]["examples"] = types
    of_object["properties"]["type"]["examples"] = sorted([*types, *RESOURCES])
    of_job["allOf"] = [keys, targets]
    of_object["allOf"] = [
        keys,
        *(_when("type", name, _RESOURCE, required=list(_RESOURCE)) for name in RESOURCES),
    ]
    has_formula: Manifest = {"type": "string", "minLength": 1}
    for key in ("formula", "scalingModifiers", "advanced"):
        has_formula = {"type": "object", "properties": {key: has_formula}, "required": [key]}
    definitions["ScaledObjectFields"] |= {
        "if": has_formula,
        "else": {"properties": {"triggers": {"items": targets}}},
    }


def _when(key: str, value: str, properties: Manifest, **more: Any) -> Manifest:
    return {
        "if": {"type": "object", "properties": {key: {"const": value}}, "required": [key]},
        "then": {"properties": properties, **more},
    }


def _schema(shape: Shape, definitions: Manifest) -> Manifest:
    if shape is ANY:
        return {}
    schema: Manifest = {"type": [*(_TYPES[each] for each in shape.types), "null"]}
    if shape.pattern:
        schema["pattern"] = f"^{shape.pattern}$"
    if shape.item:
        key = "items" if list in shape.types else "additionalProperties"
        schema[key] = _schema(shape.item, definitions)
    if not shape.fields:
        return schema
    name = f"kubernetes.{shape.model}"
    if name not in definitions:
        definitions[name] = schema | {
            "properties": {key: _schema(field, definitions) for key, field in shape.fields.items()},
            "required": list(shape.required),
            "additionalProperties": False,
        }
    return {"$ref": _REF.format(name=name)}
