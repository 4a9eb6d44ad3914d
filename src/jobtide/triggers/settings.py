"""How a trigger declares its settings. Binding, checking, docs and the schema all read this."""

from __future__ import annotations

import enum
import functools
import operator
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Set
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, NewType

import msgspec

from jobtide.manifests.problems import Problem
from jobtide.net.errors import Address
from jobtide.runtime.redaction import Redacted
from jobtide.triggers.reading import Reading
from jobtide.triggers.urls import address_of


class Location(enum.Enum):
    """Where a value may be given."""

    METADATA = "M"
    AUTH = "A"
    ENV = "E"


M, A, E = Location.METADATA, Location.AUTH, Location.ENV


class Role(enum.Enum):
    """Marks a field whose value jobtide itself uses, as in `Annotated[int, Role.TARGET]`."""

    TARGET = enum.auto()
    ACTIVATION = enum.auto()
    URL = enum.auto()


Target = Annotated[float, msgspec.Meta(gt=0), Role.TARGET]
"""How much of a count one Job takes."""
HttpUrl = Annotated[str, Role.URL]
"""The HTTP server's URL. jobtide checks its form, and takes `hosts` and `endpoint` from it."""
Whole = Annotated[int, msgspec.Meta(ge=0)]
Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
Duration = NewType("Duration", float)
"""Seconds, written as in Go (`1m30s`) or as a whole number of milliseconds."""
Pairs = NewType("Pairs", tuple[tuple[str, str], ...])
"""Written as `k=v,k=v`. Not a dict, so that settings can be hashed."""
Named = NewType("Named", tuple[tuple[str, str], ...])
"""For a key such as `query.*`: what stands for the `*` in each metadata key, and its value."""


class Key:
    """Describes one setting: `Annotated[str, Key("The password.", A, E, secret=True)]`.

    The places are tried in the order given; the default is metadata alone. The key is the
    field's name in camelCase, unless `name` says otherwise.
    """

    def __init__(
        self,
        doc: str,
        *places: Location,
        name: str = "",
        aliases: tuple[str, ...] = (),
        secret: bool = False,
    ) -> None:
        self.doc = doc
        self.places = places or (M,)
        self.name = name
        self.aliases = aliases
        self.secret = secret


_ACTIVATION = Key("No Job starts until the count is above this.")
Activation = Annotated[float, Role.ACTIVATION, _ACTIVATION]
WholeActivation = Annotated[int, Role.ACTIVATION, _ACTIVATION]

EvidenceKind = Literal["count", "tracked", "split", "counter"]
"""`count`: one number. `tracked`: waiting work, read at each change. `split`: waiting and held
work apart. `counter`: those two, and a counter of takes."""


class Thresholds(NamedTuple):
    target: float
    activation: float


class CloudLogin(NamedTuple):
    """A trigger needs this cloud's pod identity, or else its keys."""

    cloud: Literal["aws", "azure", "gcp"]
    key: str = ""
    """For Azure, which has no keys that all triggers share: the setting that holds the secret."""
    fault: str = ""
    """What is wrong with that setting's value, if it is given."""


class Settings(Redacted, frozen=True, kw_only=True):
    """A trigger's keys. A field that is itself a Settings adds its keys to the same level."""

    takes_any_key: ClassVar[bool] = False
    """Whether keys that are not declared have a use, and so deserve no warning."""
    held_key: ClassVar[str] = ""
    """A key that puts held work in the count if true, and whose default follows the strategy."""
    held_in_count: ClassVar[bool | None] = None
    """The default of `includes_held`, for a type in which no key changes that."""
    evidence: ClassVar[EvidenceKind] = "count"
    """Likewise, the default of `evidence_kind`."""
    is_level: ClassVar[bool] = False
    """The count is a number of Jobs to keep running, so work does not make it fall."""
    held_until_done: ClassVar[bool] = False
    """No worker can let go of its work before it is done."""
    learns_hosts: ClassVar[bool] = False
    """The server may send the trigger on to hosts that `hosts` does not name."""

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

    def host_and_port(self) -> Address | None:
        """The server, for `hosts` and the trigger's `endpoint`. By default, the `HttpUrl`'s."""
        return address_of(value_of(self, Role.URL, ""))

    def hosts(self) -> Iterable[str]:
        """Every host that the trigger connects to by these settings, with no scheme or port.

        It is also called with some keys left out, to learn which hosts an authentication object
        names by itself. Raising then counts as naming none.
        """
        return [server.host] if (server := self.host_and_port()) else []

    def hosts_advice(self) -> str:
        """A sentence for whoever lists `hosts` in allowedHosts, if that will not be enough."""
        return ""

    def cloud_login(self, given: Set[str]) -> CloudLogin | None:
        """The cloud credentials that these settings call for. `given` is as for `unused`."""
        return None

    def includes_held(self) -> bool | None:
        """Whether the count includes work that a worker has taken. None: only the user knows."""
        return self.held_in_count

    def evidence_kind(self) -> EvidenceKind:
        """What a reading shows of the work, for the simulator to imitate."""
        return self.evidence

    def thresholds(self) -> Thresholds:
        """By default, from the first `Target` field and the first `Activation` field."""
        return Thresholds(value_of(self, Role.TARGET, 1), value_of(self, Role.ACTIVATION, 0))

    def reading(self, count: float, **fields: Any) -> Reading:
        """A Reading with all that these settings declare. `fields` add to that or replace it."""
        target, activation = self.thresholds()
        declared: dict[str, Any] = {
            "target": target,
            "active": count > activation,
            "includes_held": self.includes_held(),
            "held_until_done": self.held_until_done,
            "level": self.is_level,
        }
        return Reading(count=count, **declared | fields)


class Field(msgspec.Struct, frozen=True):
    attribute: str
    names: tuple[str, ...]
    """The key, then its aliases."""
    key: Key
    type: Any
    default: Any
    role: Role | None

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
    required: tuple[Field, ...]
    urls: tuple[Field, ...]


@functools.cache
def layout(settings: type[Settings]) -> Layout:
    fields, groups = [], []
    for info in msgspec.structs.fields(settings):
        if isinstance(info.type, type) and issubclass(info.type, Settings):
            groups.append((info.name, info.type))
            continue
        # The last Key counts, so that a field can replace the one that `Activation` has.
        marks = {type(mark): mark for mark in _marks(info.type)}
        key, role = marks.get(Key), marks.get(Role)
        if key is None:
            raise TypeError(f"{settings.__name__}.{info.name} needs Annotated[type, Key(...)]")
        first, *rest = info.name.split("_")
        name = key.name or first + "".join(map(str.title, rest))
        fields.append(Field(info.name, (name, *key.aliases), key, info.type, info.default, role))
    required = tuple(field for field in fields if field.required)
    urls = tuple(field for field in fields if field.role is Role.URL)
    return Layout(tuple(fields), tuple(groups), required, urls)


def _marks(kind: Any) -> Iterator[Any]:
    for argument in typing.get_args(kind):
        yield from _marks(argument)
        yield argument


def value_of(settings: Settings, role: Role, default: Any) -> Any:
    """Of the first field that has this role and a value, looking in groups last."""
    for getter in _getters(type(settings))[role._name_]:
        if (value := getter(settings)) is not None:
            return value
    return default


@functools.cache
def _getters(settings: type[Settings]) -> dict[str, list[Callable[[Settings], Any]]]:
    """By the role's name, since an enum is slow to hash, and every reading asks."""

    def paths(kind: type[Settings], role: Role) -> Iterator[str]:
        yield from (field.attribute for field in layout(kind).fields if field.role is role)
        for name, group in layout(kind).groups:
            yield from (f"{name}.{path}" for path in paths(group, role))

    return {role.name: list(map(operator.attrgetter, paths(settings, role))) for role in Role}


@functools.cache
def all_fields(settings: type[Settings]) -> tuple[Field, ...]:
    own = layout(settings)
    return (*own.fields, *(field for _, group in own.groups for field in all_fields(group)))


def unwrap(kind: Any) -> tuple[Any, msgspec.Meta | None]:
    """The type without `Annotated` and `| None`, and its bounds."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        inner, bounds = unwrap(args[0])
        return inner, next((x for x in args if isinstance(x, msgspec.Meta)), bounds)
    if origin in (typing.Union, types.UnionType):
        return unwrap(next(x for x in args if x is not types.NoneType))
    return kind, None
