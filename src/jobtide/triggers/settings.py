"""How a trigger declares its settings. Binding, checking, docs and the schema all read this."""

from __future__ import annotations

import enum
import functools
import types
import typing
from collections.abc import Iterable, Iterator, Set
from typing import Annotated, Any, ClassVar, NewType

import msgspec

from jobtide.manifests.problems import Problem


class Place(enum.Enum):
    """Where a value may be given."""

    METADATA = "M"
    AUTH = "A"
    ENV = "E"


M, A, E = Place.METADATA, Place.AUTH, Place.ENV

Target = Annotated[float, msgspec.Meta(gt=0)]
"""How much of a count one Job takes."""
Whole = Annotated[int, msgspec.Meta(ge=0)]
Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
Duration = NewType("Duration", float)
"""Seconds, written as in Go (`1m30s`) or as a whole number of milliseconds."""
Pairs = NewType("Pairs", tuple[tuple[str, str], ...])
"""Written as `k=v,k=v`. Not a dict, so that settings can be hashed."""


class Key:
    """Describes one setting: `Annotated[str, Key("The password.", A, E, secret=True)]`.

    The places are tried in the order given; the default is metadata alone. The key is the
    field's name in camelCase, unless `name` says otherwise.
    """

    def __init__(
        self,
        doc: str,
        *places: Place,
        name: str = "",
        aliases: tuple[str, ...] = (),
        secret: bool = False,
    ) -> None:
        self.doc = doc
        self.places = places or (M,)
        self.name = name
        self.aliases = aliases
        self.secret = secret


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """A trigger's keys. A field that is itself a Settings adds its keys to the same level."""

    takes_any_key: ClassVar[bool] = False
    """Whether keys that are not declared have a use, and so deserve no warning."""
    held_key: ClassVar[str] = ""
    """A key that puts held work in the count if true, and whose default follows the strategy."""

    def problems(self) -> Iterable[Problem]:
        """Faults that involve several keys. Each names the key to add or change.

        Offline, a value from a Secret or the environment stands at its default, and a problem
        that names such a key is dropped. Write `a|b` where either key would do: the problem is
        shown under the first, and dropped if either may come from elsewhere.
        """
        return ()

    def warnings(self) -> Iterable[Problem]:
        """Settings that work, but hardly as their author meant."""
        return ()

    def warnings_unless_exact(self) -> Iterable[Problem]:
        """Like `warnings`, for the strategies that go by the count alone."""
        return ()

    def unused(self, given: Set[str]) -> Iterable[str]:
        """Keys that have no effect with these settings, so that a bad value is only a warning.

        `given` holds the keys that have a value. Offline, it also holds those that may get one
        from a Secret or the environment, which stand at their defaults here.
        """
        return ()

    def hosts(self) -> Iterable[str]:
        """Every host that the trigger connects to by these settings, with no scheme or port.

        It is also called with some keys left out, to learn which hosts an authentication object
        names by itself. Raising then counts as naming none.
        """
        return ()

    def includes_held(self) -> bool | None:
        """Whether the count includes work that a worker has taken. None: only the user knows."""
        return None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(…)"


class Field(msgspec.Struct, frozen=True):
    attribute: str
    names: tuple[str, ...]
    """The key, then its aliases."""
    key: Key
    type: Any
    default: Any

    @property
    def required(self) -> bool:
        return self.default is msgspec.NODEFAULT

    @property
    def metadata_names(self) -> tuple[str, ...]:
        """Every metadata key through which this field can be set."""
        direct = self.names if M in self.key.places else ()
        return direct + tuple(f"{name}FromEnv" for name in self.names if E in self.key.places)


class Layout(msgspec.Struct, frozen=True):
    fields: tuple[Field, ...]
    groups: tuple[tuple[str, type[Settings]], ...]


@functools.cache
def layout(settings: type[Settings]) -> Layout:
    fields, groups = [], []
    for info in msgspec.structs.fields(settings):
        if isinstance(info.type, type) and issubclass(info.type, Settings):
            groups.append((info.name, info.type))
            continue
        key = next((x for x in typing.get_args(info.type) if isinstance(x, Key)), None)
        if key is None:
            raise TypeError(f"{settings.__name__}.{info.name} needs Annotated[type, Key(...)]")
        first, *rest = info.name.split("_")
        name = key.name or first + "".join(map(str.title, rest))
        fields.append(Field(info.name, (name, *key.aliases), key, info.type, info.default))
    return Layout(tuple(fields), tuple(groups))


def all_fields(settings: type[Settings]) -> Iterator[Field]:
    yield from layout(settings).fields
    for _, group in layout(settings).groups:
        yield from all_fields(group)


def unwrap(kind: Any) -> tuple[Any, msgspec.Meta | None]:
    """The type without `Annotated` and `| None`, and its bounds."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        inner, bounds = unwrap(args[0])
        return inner, next((x for x in args if isinstance(x, msgspec.Meta)), bounds)
    if origin in (typing.Union, types.UnionType):
        return unwrap(next(x for x in args if x is not types.NoneType))
    return kind, None
