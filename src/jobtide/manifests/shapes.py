"""What a JSON value must look like, as `fields.Checker` reads it."""

from __future__ import annotations

import functools

import msgspec
from msgspec import inspect

# Each entry may earn a message and a search for what was meant, while other ScaledJobs wait.
_MOST_ITEMS, _MOST_KEYS = 100, 200
_SCALARS: dict[type, type] = {
    inspect.StrType: str,
    inspect.BoolType: bool,
    inspect.FloatType: float,
}


class Fields(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The base of each part of a spec, as it is written."""


def doc(text: str) -> msgspec.Meta:
    """A field's description in the CRDs and the JSON Schema."""
    return msgspec.Meta(description=text)


class Shape(msgspec.Struct, frozen=True, eq=False):
    types: tuple[type, ...]
    """Those that the value may have. `float` covers `int`."""
    item: Shape | None = None
    """Of each entry of a list, or each value of a mapping whose keys are free."""
    fields: dict[str, Shape] = {}
    """Of a mapping whose keys are fixed."""
    required: tuple[str, ...] = ()
    nullable: bool = False
    empty_is_unset: bool = False
    """Whether a field that holds an empty string counts as left out."""
    choices: tuple[str, ...] = ()
    minimum: int | None = None
    maximum: int | None = None
    """These two bound a number, or the length of a list or a mapping."""
    pattern: str = ""
    description: str = ""
    """What to ask for, where the names of the types say too little."""
    model: str = ""
    """Kubernetes' name for an object of its own."""


ANY = Shape(())


@functools.cache
def shape_of(struct: type[msgspec.Struct]) -> Shape:
    return _shape(inspect.type_info(struct))


def _shape(info: inspect.Type) -> Shape:
    match info:
        case inspect.AnyType():
            return ANY
        case inspect.Metadata():
            return _shape(info.type)
        case inspect.UnionType():
            first, *others = (_shape(t) for t in info.types if not isinstance(t, inspect.NoneType))
            return Shape(sum((other.types for other in others), first.types)) if others else first
        case inspect.StructType():
            fields = {field.encode_name: _shape(field.type) for field in info.fields}
            required = tuple(field.encode_name for field in info.fields if field.required)
            # Templates often render an unset choice as an empty string.
            return Shape((dict,), None, fields, required, empty_is_unset=True, maximum=_MOST_KEYS)
        case inspect.DictType():
            return Shape((dict,), _shape(info.value_type), maximum=_MOST_KEYS)
        case inspect.VarTupleType():
            item = _shape(info.item_type)
            return Shape((list,), item, minimum=info.min_length, maximum=_MOST_ITEMS)
        case inspect.LiteralType():
            choices = tuple(map(str, info.values))
            return Shape((str,), choices=choices, description=f"one of {', '.join(choices)}")
        case inspect.IntType():
            return Shape((int,), minimum=info.ge, maximum=info.le)
    return Shape((_SCALARS[type(info)],))
