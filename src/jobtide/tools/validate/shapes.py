"""The fields that a manifest may have: jobtide's own, and Kubernetes' from its client library."""

from __future__ import annotations

import functools
import re

from jobtide.api.crds import SPEC_TYPES
from jobtide.manifests.shapes import ANY, Shape, shape_of

_PLAIN = {"str": str, "datetime": str, "int": int, "bool": bool}
_PORT = Shape((int, str), nullable=True, description="a port's number or name")
_QUANTITY = Shape(
    (str, float),
    nullable=True,
    pattern=r"\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?\s*",
    description="a quantity such as 500m, 2 or 512Mi",
)
# The library calls these text, but Kubernetes takes bare numbers too.
_QUANTITIES = ("limits", "requests", "overhead", "sizeLimit", "divisor")


def kubernetes_version() -> str:
    """The release whose fields are known. Its client's major version is its minor one."""
    import kubernetes

    return f"1.{kubernetes.__version__.partition('.')[0]}"


@functools.cache
def manifest_shape(kind: str) -> Shape:
    spec = _outline(shape_of(SPEC_TYPES[kind]))
    if kind == "ScaledJob":
        spec.fields["jobTargetRef"] = _model("V1JobSpec")
    root = dict.fromkeys(("apiVersion", "kind", "status"), ANY)
    return Shape((dict,), fields=root | {"metadata": _model("V1ObjectMeta"), "spec": spec})


def _outline(shape: Shape) -> Shape:
    """Only the nesting and names of jobtide's own fields. Converting them judges their values."""
    if shape.fields:
        fields = {key: _outline(field) for key, field in shape.fields.items()}
        return Shape((dict,), fields=fields, nullable=True)
    if shape.item and list in shape.types:
        return Shape((list,), _outline(shape.item))
    return ANY


@functools.cache
def _model(name: str) -> Shape:
    from kubernetes.client import models

    model = getattr(models, name)
    keys = model.attribute_map
    # A header's value is marked as required, yet Kubernetes takes an empty one.
    required = [a for a, f in model.model_fields.items() if f.is_required() and a != "value"]
    return Shape(
        (dict,),
        fields={keys[a]: _described(text, keys[a]) for a, text in model.openapi_types.items()},
        required=tuple(keys[attribute] for attribute in required),
        nullable=True,
        model=re.sub(r"^.*V1((alpha|beta)\d+)?", "", name),
    )


def _described(text: str, key: str) -> Shape:
    if found := re.fullmatch(r"(List\[|Dict\[str, )(.+)\]", text):
        container = list if found[1] == "List[" else dict
        return Shape((container,), _described(found[2], key), nullable=True)
    if text == "object":
        return _PORT if key == "port" else ANY
    if text == "str" and key in _QUANTITIES:
        return _QUANTITY
    return Shape((_PLAIN[text],), nullable=True) if text in _PLAIN else _model(text)
