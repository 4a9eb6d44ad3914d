"""The fields that a manifest may have: jobtide's own, and Kubernetes' from its client library."""

from __future__ import annotations

import functools
import re
from typing import Literal

import msgspec
from msgspec import inspect

from jobtide.api.authentication import AuthenticationSpec
from jobtide.api.scaledjob.schema import SpecFields

Kind = Literal["object", "list", "map", "str", "int", "bool", "quantity", "port", "any"]

QUANTITY = r"\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?\s*"
SPECS: dict[str, type[msgspec.Struct]] = {
    "ScaledJob": SpecFields,
    "TriggerAuthentication": AuthenticationSpec,
    "ClusterTriggerAuthentication": AuthenticationSpec,
}
"""Each kind that jobtide serves, and the type of its `spec`."""

_PLAIN: dict[str, Kind] = {"str": "str", "datetime": "str", "int": "int", "bool": "bool"}
# The library calls these text, but Kubernetes takes bare numbers too.
_QUANTITIES = ("limits", "requests", "overhead", "sizeLimit", "divisor")


class Shape(msgspec.Struct, frozen=True, eq=False):
    kind: Kind
    item: Shape | None = None
    fields: dict[str, Shape] = {}
    required: tuple[str, ...] = ()
    model: str = ""
    """Kubernetes' name for an object of its own."""


_ANY = Shape("any")


def kubernetes_version() -> str:
    """The release whose fields are known. Its client's major version is its minor one."""
    import kubernetes

    return f"1.{kubernetes.__version__.partition('.')[0]}"


@functools.cache
def shape_of(kind: str) -> Shape:
    """jobtide's own fields are only named here; `Checker` judges their values."""
    spec = _own(inspect.type_info(SPECS[kind]))
    if kind == "ScaledJob":
        spec.fields["jobTargetRef"] = _model("V1JobSpec")
    root = dict.fromkeys(("apiVersion", "kind", "status"), _ANY)
    return Shape("object", fields=root | {"metadata": _model("V1ObjectMeta"), "spec": spec})


def _own(info: inspect.Type) -> Shape:
    match info:
        case inspect.Metadata():
            return _own(info.type)
        case inspect.UnionType():
            return _own(info.types[0])
        case inspect.VarTupleType():
            return Shape("list", _own(info.item_type))
        case inspect.StructType():
            return Shape("object", fields={f.encode_name: _own(f.type) for f in info.fields})
    return _ANY


@functools.cache
def _model(name: str) -> Shape:
    from kubernetes.client import models

    model = getattr(models, name)
    keys = model.attribute_map
    # A header's value is marked as required, yet Kubernetes takes an empty one.
    required = [a for a, f in model.model_fields.items() if f.is_required() and a != "value"]
    return Shape(
        "object",
        fields={keys[a]: _described(text, keys[a]) for a, text in model.openapi_types.items()},
        required=tuple(keys[attribute] for attribute in required),
        model=re.sub(r"^.*V1((alpha|beta)\d+)?", "", name),
    )


def _described(text: str, key: str) -> Shape:
    if found := re.fullmatch(r"(List\[|Dict\[str, )(.+)\]", text):
        return Shape("list" if found[1] == "List[" else "map", _described(found[2], key))
    if text == "object":
        return Shape("port") if key == "port" else _ANY
    if text == "str" and key in _QUANTITIES:
        return Shape("quantity")
    return Shape(_PLAIN[text]) if text in _PLAIN else _model(text)
