"""Fills a trigger's settings from its metadata, authentication parameters and environment."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from jobtide.api.interning import NO_MEMBERS, interned
from jobtide.api.triggers import TriggerSpec
from jobtide.auth.credentials import AuthError, Credentials
from jobtide.manifests.fields import nearest
from jobtide.manifests.problems import Problem
from jobtide.runtime.redaction import printable
from jobtide.triggers.settings import (
    A,
    E,
    Field,
    Location,
    M,
    Role,
    Settings,
    all_fields,
    layout,
    unwrap,
)
from jobtide.triggers.urls import is_http
from jobtide.triggers.values import accepts, parse

QUIET_KEYS = ("metricName", "includesHeld", "staleness")
"""Keys that every trigger takes."""
_MOST_UNKNOWN_KEYS = 10


class Bound(msgspec.Struct, frozen=True):
    settings: Settings
    """Not to be run if there are errors: values that are missing or wrong have stand-ins."""
    errors: tuple[Problem, ...]
    warnings: tuple[Problem, ...]
    secrets: tuple[str, ...]
    hosts: frozenset[str]
    """Where the trigger connects, as far as its settings say."""
    shared_hosts: frozenset[str]
    """The hosts that the authentication object names with no help from the ScaledJob."""
    pinned: bool
    """Whether that object alone says where the trigger connects, token endpoints aside."""
    given: frozenset[str]
    """The keys that have a value, or that may get one from elsewhere."""
    unused: frozenset[str]


async def bind(settings: type[Settings], spec: TriggerSpec, credentials: Credentials) -> Bound:
    """Asks only for declared keys, and for each only until a place has it."""
    binder = _Binder(spec)
    # For each key that the authentication object gave, the name that it has there.
    parameters: dict[str, str] = {}
    for field in binder.fields_to_ask(settings):
        for place, name in binder.candidates(field):
            try:
                if place is M:
                    text = name
                else:
                    text = await (credentials.parameter if place is A else credentials.env)(name)
            except AuthError as error:
                binder.refuse(field, place, str(error))
                break
            if text:
                binder.take(field, text, place)
                if place is A:
                    parameters[field.names[0]] = name
                break
    shared = {key for key, name in parameters.items() if await credentials.is_shared(name)}
    return binder.finish(settings, shared)


def bind_offline(
    settings: type[Settings], spec: TriggerSpec, parameters: Container[str] | None = None
) -> Bound:
    """Reads the metadata alone, and gives whatever may come from elsewhere the benefit.

    `parameters` are those that the authentication object gives, if they are known.
    """
    binder = _Binder(spec)
    for field in all_fields(settings):
        places = list(binder.candidates(field))
        if parameters is None:
            places.sort(key=lambda found: found[0] is not M)
        else:
            places = [
                (place, name) for place, name in places if place is not A or name in parameters
            ]
        if places and places[0][0] is M:
            binder.take(field, places[0][1], M)
        elif places:
            binder.unknown.add(field.names[0])
    return binder.finish(settings)


class _Binder:
    def __init__(self, spec: TriggerSpec) -> None:
        self.spec = spec
        self.values: dict[str, Any] = {}
        self.unknown: set[str] = set()
        self.errors: list[tuple[str, Problem]] = []
        """Each with the key that is at fault."""
        self.secrets: list[str] = []

    def fields_to_ask(self, kind: type[Settings]) -> list[Field]:
        """Leaves out most of those that have no candidate, at a fraction of the cost."""
        written, has_auth = self.spec.metadata.keys(), self.spec.auth is not None
        return [
            field
            for field, keys, in_auth in _places(kind)
            if (has_auth and in_auth) or not written.isdisjoint(keys)
        ]

    def candidates(self, field: Field) -> Iterator[tuple[Location, str]]:
        """In look-up order: the value in metadata, or the parameter or variable to ask for."""
        for place in field.key.places:
            for name in field.names:
                if place is A:
                    if self.spec.auth:
                        yield A, name
                elif text := self._metadata(name if place is M else f"{name}FromEnv"):
                    yield place, text

    def take(self, field: Field, text: str, place: Location) -> None:
        if field.key.secret:
            self.secrets.append(text)
        try:
            self.values[field.names[0]] = parse(text, field.type)
        except ValueError:
            shown = place is M and not field.key.secret
            got = f'got "{printable(text, 60)}"' if shown else f"{field.names[0]} is not valid"
            self.refuse(field, place, f"{got}; use {accepts(field.type)}")

    def refuse(self, field: Field, place: Location, message: str) -> None:
        self.unknown.add(field.names[0])
        names = (n + "FromEnv" * (place is E) for n in field.names)
        written = next(filter(self._metadata, names), field.names[0])
        path = "authenticationRef" if place is A else f"metadata.{written}"
        self.errors.append((field.names[0], Problem(path, message)))

    def finish(self, kind: type[Settings], shared: Container[str] = ()) -> Bound:
        """`shared` are the keys whose values the ScaledJob had no say in."""
        self._take_named(kind)
        if self.spec.in_formula:
            self._do_without_target(kind)
        given = self.values.keys() | self.unknown
        settings, warnings = _build(kind, self.values), list(self._unknown_keys(kind))
        unused: set[str] = set()
        for part in _parts(settings):
            # Rules may take required values for granted, and so trip over a stand-in.
            with contextlib.nullcontext() if self._whole(part) else contextlib.suppress(Exception):
                unused.update(part.unused(given))
                self.errors.extend(self._known(_url_problems(part)))
                self.errors.extend(self._known(part.problems()))
                warnings.extend(problem for _, problem in self._known(part.warnings()))
        errors = []
        for key, problem in dict.fromkeys(self.errors):
            if key in unused:
                message = f"{problem.message}, or remove it, since it has no effect here"
                warnings.append(Problem(problem.field, message))
            else:
                errors.append(problem)
        used = {key: value for key, value in self.values.items() if key not in unused}
        named = settings if len(used) == len(self.values) else _build(kind, used)
        shared_hosts, pinned = NO_MEMBERS, False
        if own := {key: value for key, value in used.items() if key in shared}:
            by_object, by_default, main = _build(kind, own), _build(kind, {}), _hosts([named])
            shared_hosts = _hosts(_parts(by_object)) - _hosts(_parts(by_default))
            pinned = bool(main) and main <= _hosts([by_object]) - _hosts([by_default])
        return Bound(
            settings,
            tuple([p.under(self.spec.field) for p in dict.fromkeys(errors)]),
            tuple([p.under(self.spec.field) for p in warnings]),
            tuple(self.secrets),
            hosts=_hosts(_parts(named)),
            shared_hosts=shared_hosts or NO_MEMBERS,
            pinned=pinned,
            given=frozenset(given),
            unused=frozenset(unused),
        )

    def _take_named(self, kind: type[Settings]) -> None:
        for prefix in _prefixes(kind):
            names = sorted(name for name in self.spec.metadata if name.startswith(prefix))
            if pairs := tuple((name.removeprefix(prefix), self._metadata(name)) for name in names):
                self.values[f"{prefix}*"] = pairs

    def _do_without_target(self, kind: type[Settings]) -> None:
        for field in all_fields(kind):
            key = field.names[0]
            if field.role is Role.TARGET and (field.required or key in self.unknown):
                self.values.setdefault(key, 1)
                self.errors = [error for error in self.errors if error[0] != key]

    def _whole(self, part: Settings) -> bool:
        """Whether it has all its required values. Notes an error for each that nothing gives."""
        missing = [f for f in layout(type(part)).required if f.names[0] not in self.values]
        for field in missing:
            if (name := field.names[0]) not in self.unknown:
                self.unknown.add(name)
                self.errors.append((name, Problem(f"metadata.{name}", _missing(field))))
        return not missing

    def _known(self, problems: Iterable[Problem]) -> Iterator[tuple[str, Problem]]:
        for problem in problems:
            keys = problem.field.split("|")
            if self.unknown.isdisjoint(keys):
                yield keys[0], Problem(keys[0], problem.message).under("metadata")

    def _metadata(self, name: str) -> str:
        return self.spec.metadata.get(name, "").strip()

    def _unknown_keys(self, kind: type[Settings]) -> Iterator[Problem]:
        known = _metadata_keys(kind)
        prefixes = ("",) if kind.takes_any_key else _prefixes(kind)
        names = [n for n in self.spec.metadata if n not in known and not n.startswith(prefixes)]
        for name in names[:_MOST_UNKNOWN_KEYS]:
            message = f"{self.spec.type} does not read this key; {_instead_of(name[:100], kind)}"
            yield Problem(f"metadata.{printable(name, 60)}", message)
        if more := len(names[_MOST_UNKNOWN_KEYS:]):
            yield Problem("metadata", f"has {more} more keys that {self.spec.type} does not read")


@functools.lru_cache(1024)
def _instead_of(name: str, kind: type[Settings]) -> str:
    if field := next(
        (f for f in all_fields(kind) if name.removesuffix("FromEnv") in f.names), None
    ):
        return f"give it {_ways(field)}"
    # Another type's word for the same thing ends alike, as queueLength and listLength do.
    last_word = re.split("(?=[A-Z][a-z])", name)[-1]
    alike = sorted((key for key in _metadata_keys(kind) if key.endswith(last_word)), key=len)
    hint = nearest(name, _metadata_keys(kind)).removeprefix("; ")
    return hint or (f"did you mean {alike[0]}?" if alike and last_word.istitle() else "remove it")


@functools.cache
def _places(kind: type[Settings]) -> list[tuple[Field, tuple[str, ...], bool]]:
    """Each field, its metadata keys, and whether an authentication object can give it."""
    return [(field, field.metadata_names, A in field.key.places) for field in all_fields(kind)]


@functools.cache
def _metadata_keys(kind: type[Settings]) -> tuple[str, ...]:
    return (*QUIET_KEYS, *(name for field in all_fields(kind) for name in field.metadata_names))


@functools.cache
def _prefixes(kind: type[Settings]) -> tuple[str, ...]:
    """Of the keys whose type is `Named`."""
    return tuple(key.removesuffix("*") for key in _metadata_keys(kind) if key.endswith("*"))


def _build(kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    own = layout(kind)
    arguments: dict[str, Any] = {name: _build(group, values) for name, group in own.groups}
    arguments |= {f.attribute: values[f.names[0]] for f in own.fields if f.names[0] in values}
    if not (arguments or own.required):
        return _defaults(kind)
    for field in own.required:
        if field.attribute not in arguments:
            arguments[field.attribute] = 1 if unwrap(field.type)[0] in (int, float) else ""
    return kind(**arguments)


@functools.cache
def _defaults(kind: type[Settings]) -> Settings:
    return kind()


def _parts(settings: Settings) -> Iterator[Settings]:
    """Its groups, then itself."""
    for name, _ in layout(type(settings)).groups:
        yield from _parts(getattr(settings, name))
    yield settings


def _url_problems(part: Settings) -> Iterator[Problem]:
    for field in layout(type(part)).urls:
        if (url := getattr(part, field.attribute)) and not is_http(url):
            fix = "use a URL such as http://host:port/path or https://host/path"
            yield Problem(field.names[0], fix)


def _hosts(parts: Iterable[Settings]) -> frozenset[str]:
    hosts: set[str] = set()
    for part in parts:
        with contextlib.suppress(Exception):
            hosts.update(part.hosts())
    return interned(frozenset([host.lower() for host in hosts if host]))


def _ways(field: Field) -> str:
    name = field.names[0]
    ways = {
        M: f"as {name} in metadata",
        E: f"through {name}FromEnv",
        A: f"as the parameter {name} of a TriggerAuthentication",
    }
    return " or ".join(ways[place] for place in field.key.places)


def _missing(field: Field) -> str:
    ways = "" if field.key.places == (M,) else f"; give it {_ways(field)}"
    return f"is required{ways}. {field.key.doc}".removesuffix(".")
