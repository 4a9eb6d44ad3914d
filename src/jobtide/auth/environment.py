"""A container's environment, built by the kubelet's rules."""

from __future__ import annotations

import functools
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

import msgspec

from jobtide.api.cluster import Cluster, ClusterError, ObjectKey
from jobtide.auth.credentials import AuthError
from jobtide.auth.objects import DataKind, Missing, Restricted, data_of, object_key, required
from jobtide.manifests.values import Manifest

Find = Callable[[ObjectKey, str], Awaitable[str | None]]

_REFERENCE = re.compile(r"\$\$|\$\(([^)$]*)\)")
# Variables that each repeat the one before would otherwise double in size without end.
_LONGEST_GROWTH = 2**20
# Each name may cost a request to the API server.
_MOST_NAMES = 100


class _Part(msgspec.Struct, frozen=True, rename="camel"):
    pass


class _Ref(_Part, frozen=True):
    name: str = ""
    key: str = ""
    optional: bool | None = None


class _FieldRef(_Part, frozen=True):
    field_path: str = ""


class _ValueFrom(_Part, frozen=True):
    secret_key_ref: _Ref | None = None
    config_map_key_ref: _Ref | None = None
    field_ref: _FieldRef | None = None


class _Variable(_Part, frozen=True):
    name: str
    value: str | None = None
    value_from: _ValueFrom | None = None


class _EnvFrom(_Part, frozen=True):
    prefix: str = ""
    secret_ref: _Ref | None = None
    config_map_ref: _Ref | None = None


class _Container(_Part, frozen=True):
    env: tuple[_Variable, ...] | None = None
    env_from: tuple[_EnvFrom, ...] | None = None


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace each `$(NAME)`. An unknown name stays as written, and `$$` is one `$`."""
    growth = 0

    def replacement(match: re.Match[str]) -> str:
        nonlocal growth
        value = "$" if match[1] is None else variables.get(match[1], match[0])
        growth += len(value) - len(match[0])
        if growth > _LONGEST_GROWTH:
            raise AuthError("$(…) references expand to more than 1 MiB; use fewer of them")
        return value

    return _REFERENCE.sub(replacement, text)


async def container_environment(
    cluster: Cluster, namespace: str, container: Manifest, fields: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Every variable, untrimmed. Raises AuthError for whatever would stop a pod from starting.

    `fields` has values for `fieldRef` paths, such as `metadata.name`; others are skipped.
    """

    async def data(source: ObjectKey) -> dict[str, str]:
        try:
            return data_of(source, await cluster.get(source))
        except ClusterError as error:
            raise AuthError(str(error)) from None

    async def find(source: ObjectKey, key: str) -> str | None:
        return (await data(source)).get(key)

    parsed = _parse(container)
    values: dict[str, str] = {}
    for prefix, source, optional in _sources(parsed, namespace):
        try:
            values |= {prefix + key: value for key, value in (await data(source)).items()}
        except Missing:
            if not optional:
                raise
    for variable in parsed.env or ():
        if variable.value or not variable.value_from:
            values[variable.name] = expand(variable.value or "", values)
        elif field := variable.value_from.field_ref:
            if fields and field.field_path in fields:
                values[variable.name] = fields[field.field_path]
        elif (value := await _referenced(variable.value_from, namespace, find)) is not None:
            values[variable.name] = value
    return values


@functools.lru_cache(8)
def container_of(containers_json: bytes, name: str) -> _Container:
    """The named container, or the first. A template can be large, and is asked for many times."""
    for container in msgspec.json.decode(containers_json):
        if name in ("", container.get("name")):
            return _parse(container)
    raise AuthError(f"the pod template has no container named {name!r}")


async def one_variable(
    name: str, namespace: str, container: Manifest | _Container, find: Find
) -> str:
    """One variable, or empty. Reads only the keys that its value depends on."""
    parsed = _parse(container)
    if len(parsed.env_from or ()) > _MOST_NAMES:
        raise AuthError(f"the container's envFrom has over {_MOST_NAMES} entries; merge some")
    wanted, names = {name}, {name}
    # Last definition first: name, text, and whether the text is to be expanded.
    steps: list[tuple[str, str, bool]] = []
    for variable in reversed(parsed.env or ()):
        if variable.name not in wanted:
            continue
        if variable.value or not variable.value_from:
            text = variable.value or ""
            steps.append((variable.name, text, True))
            wanted.remove(variable.name)
            wanted.update(filter(None, _REFERENCE.findall(text)))
        elif (value := await _referenced(variable.value_from, namespace, find)) is not None:
            steps.append((variable.name, value, False))
            wanted.remove(variable.name)
        names |= wanted
        if max(len(names), len(steps)) > _MOST_NAMES:
            raise AuthError(f"it depends on more than {_MOST_NAMES} variables; use fewer $(…)")
    values: dict[str, str] = {}
    for each in sorted(wanted):
        if (value := await _imported(each, _sources(parsed, namespace), find)) is not None:
            values[each] = value
    for each, text, expands in reversed(steps):
        values[each] = expand(text, values) if expands else text
    return values.get(name, "")


def _parse(container: Any) -> _Container:
    try:
        return msgspec.convert(container, _Container)
    except msgspec.ValidationError as error:
        raise AuthError(f"the container's environment is not valid: {error}") from None


def _sources(container: _Container, namespace: str) -> list[tuple[str, ObjectKey, bool]]:
    """Prefix, object and `optional` of each `envFrom` entry."""
    return [
        (source.prefix, object_key(kind, namespace, ref.name), bool(ref.optional))
        for source in container.env_from or ()
        for kind, ref in _given(source.secret_ref, source.config_map_ref)
    ]


def _given(secret: _Ref | None, config_map: _Ref | None) -> Iterable[tuple[DataKind, _Ref]]:
    if secret:
        yield "Secret", secret
    elif config_map:
        yield "ConfigMap", config_map


async def _referenced(origin: _ValueFrom, namespace: str, find: Find) -> str | None:
    for kind, ref in _given(origin.secret_key_ref, origin.config_map_key_ref):
        source = object_key(kind, namespace, ref.name)
        try:
            return required(await find(source, ref.key), source, ref.key)
        except Missing:
            if not ref.optional:
                raise
    return None


async def _imported(
    name: str, sources: list[tuple[str, ObjectKey, bool]], find: Find
) -> str | None:
    """A source that cannot be had is at fault only if no other has the name."""
    fault: AuthError | None = None
    for prefix, source, optional in reversed(sources):
        if name.startswith(prefix):
            try:
                if (value := await find(source, name.removeprefix(prefix))) is not None:
                    return value
            except (Missing, Restricted) as error:
                if not optional:
                    fault = fault or error
    if fault:
        raise fault
    return None
