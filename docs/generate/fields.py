"""Every field of every kind, from the CRDs."""

from typing import NamedTuple

import msgspec

from docs.generate.markdown import code, plain, table
from jobtide.api.crds import crds
from jobtide.api.scaledjob.schema import SpecFields
from jobtide.api.scaledobject.schema import ScaledObjectFields

INTRO = """
Each kind has the same fields in `jobtide.sh/v1alpha1` and in `keda.sh/v1alpha1`; for the two kinds
of CloudEventSource, the groups are `eventing.jobtide.sh` and `eventing.keda.sh`. JobPool is in
`jobtide.sh` only. A field in **bold** is required once its parent is given, and `[]` marks a list.
KEDA's own CRDs drop the fields that only jobtide has, so under them those fields go in
[an annotation](annotations.md#the-options-annotation).

The keys of a trigger's `metadata` are in [Trigger settings](trigger-settings.md). The rest of
`status` is in [Conditions and events](conditions.md).
"""
# The CRDs leave defaults out, so that a stored spec equals the applied one.
DEFAULTS = {
    (kind, f"spec.{field.encode_name}"): field.default
    for kind, spec in {"ScaledJob": SpecFields, "ScaledObject": ScaledObjectFields}.items()
    for field in msgspec.structs.fields(spec)
    if type(field.default) is int
}


class Field(NamedTuple):
    path: str
    required: bool
    description: str
    value: dict
    """The schema of its value, or of an item if it is a list."""


def blocks():
    yield "# Fields"
    yield INTRO
    kinds = {}
    for crd in crds(["jobtide.sh"]):
        (version,) = crd["spec"]["versions"]
        root = version["schema"]["openAPIV3Schema"]["properties"]
        fields = [each for part in ("spec", "status") for each in fields_under(part, root[part])]
        text = table(["Field", "Type", "Meaning"], rows(crd["spec"]["names"]["kind"], fields))
        kinds.setdefault(text, []).append(crd["spec"])
    for text, specs in kinds.items():
        yield f"## {' and '.join(spec['names']['kind'] for spec in specs)}"
        yield " ".join(map(summary, specs))
        yield text


def summary(spec):
    scope = "namespaced" if spec["scope"] == "Namespaced" else "cluster-scoped"
    short = " or ".join(map(code, spec["names"].get("shortNames", ())))
    also = short and f", and kubectl also knows it as {short}"
    return f"A {spec['names']['kind']} is {scope}{also}."


def fields_under(parent, schema):
    required = schema.get("required", ())
    properties = schema.get("properties", {})
    for name in sorted(properties, key=lambda name: (name not in required, name)):
        field = properties[name]
        path, value = f"{parent}.{name}{'[]' * ('items' in field)}", field.get("items", field)
        yield Field(path, name in required, field.get("description", ""), value)
        yield from fields_under(path, value)


def rows(kind, fields):
    """An object that occurs in several places has its fields listed once, nearest the top."""
    by_depth = sorted(fields, key=lambda field: field.path.count("."))
    repeats = ()
    for field in fields:
        if field.path.startswith(repeats):
            continue
        meaning = field.description
        if (kind, field.path) in DEFAULTS:
            meaning += f" Default: {DEFAULTS[kind, field.path]}."
        if inside := field.value.get("properties"):
            first = next(each for each in by_depth if each.value.get("properties") == inside)
            if first is not field:
                meaning += f" It has the same fields as {code(first.path)}."
                repeats += (f"{field.path}.",)
        name = f"**{code(field.path)}**" if field.required else code(field.path)
        yield [name, type_of(field.value), plain(meaning)]


def type_of(schema):
    if "enum" in schema:
        return code(*filter(None, schema["enum"]))
    if schema.get("x-kubernetes-int-or-string"):
        return "integer or string"
    if "minimum" in schema:
        return f"{schema['type']}, from {schema['minimum']}"
    return "map" if "additionalProperties" in schema else schema.get("type", "any")
