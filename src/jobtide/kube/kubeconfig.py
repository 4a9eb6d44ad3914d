"""Read a kubeconfig as kubectl does.

The official Python loader is not used: it drops `as`, takes the last file's `current-context`
where kubectl takes the first, and goes on anonymously when a login fails.
"""

from __future__ import annotations

import base64
import contextlib
import os
import time
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from yarl import URL

from jobtide.kube import exec_plugin
from jobtide.kube.config import ConfigError, RestConfig
from jobtide.manifests import yaml_tree
from jobtide.manifests.text import TextError, decode
from jobtide.manifests.values import without_nulls

T = TypeVar("T")

_DEFAULT = "~/.kube/config"
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"


class _Fields(msgspec.Struct, rename=lambda name: name.replace("_", "-")):
    pass


class _File(_Fields):
    current_context: str = ""
    contexts: tuple[dict[str, Any], ...] = ()
    clusters: tuple[dict[str, Any], ...] = ()
    users: tuple[dict[str, Any], ...] = ()


class _Context(_Fields):
    cluster: str
    user: str = ""
    namespace: str = ""


class _Extension(_Fields):
    name: str = ""
    extension: Any = None


class _Cluster(_Fields):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: tuple[_Extension, ...] = ()


class _Provider(_Fields):
    name: str
    config: dict[str, str] = {}


class _User(_Fields):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    auth_provider: _Provider | None = None
    exec: exec_plugin.Plugin | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


def paths() -> list[Path]:
    """The kubeconfig files that exist."""
    # `Path.expanduser` raises for a user with no home folder, as in a container.
    names = map(os.path.expanduser, _where().split(os.pathsep))
    return [Path(name) for name in names if name and Path(name).exists()]


async def load(context: str | None) -> RestConfig:
    """Raises ConfigError rather than leave out anything that says who we are, or where to go."""
    try:
        return await _load(context)
    except ConfigError as error:
        raise ConfigError(f"kubeconfig {_where()}: {error}") from None


async def _load(name: str | None) -> RestConfig:
    files = [(path.absolute().parent, _parse(path)) for path in paths()]
    name = name or next((file.current_context for _, file in files if file.current_context), "")
    if not name:
        raise ConfigError("no current context; check KUBECONFIG and --context")
    _, context = _entry(files, "context", name, _Context)
    folder, cluster = _entry(files, "cluster", context.cluster, _Cluster)
    secure = _scheme(cluster.server, "server") == "https"
    if "@" in URL(cluster.server).raw_authority:
        raise ConfigError("server holds a login; move it to the user's username and password")
    if cluster.proxy_url:
        _scheme(cluster.proxy_url, "proxy-url")
    ca = cluster.certificate_authority_data, cluster.certificate_authority
    if any(ca) and cluster.insecure_skip_tls_verify:
        raise ConfigError("insecure-skip-tls-verify would ignore certificate-authority; remove one")
    config = RestConfig(
        server=cluster.server.rstrip("/"),
        namespace=context.namespace or "default",
        ca=_pem(*ca, folder, "certificate-authority"),
        verify=not cluster.insecure_skip_tls_verify,
        server_name=cluster.tls_server_name,
        proxy=cluster.proxy_url,
        context=name,
    )
    if not context.user:
        return config
    folder, user = _entry(files, "user", context.user, _User, optional=not secure)
    try:
        config = msgspec.structs.replace(config, impersonation=_impersonation(user))
        # Plain HTTP leads to something like `kubectl proxy`, which adds credentials of its own.
        if secure:
            config = await _with_credentials(config, user, folder, cluster)
        if not all(value.isprintable() for _, value in config.headers()):
            raise ConfigError("its token or an `as` field holds a control character; remove it")
    except ConfigError as error:
        raise ConfigError(f"user {context.user}: {error}") from None
    return config


async def _with_credentials(
    config: RestConfig, user: _User, folder: Path, cluster: _Cluster
) -> RestConfig:
    cert = _pem(user.client_certificate_data, user.client_certificate, folder, "client-certificate")
    key = _pem(user.client_key_data, user.client_key, folder, "client-key")
    token = user.token
    if user.token_file:
        try:
            token = decode(_read(folder / user.token_file, "tokenFile")).removeprefix("\ufeff")
        except TextError as error:
            raise ConfigError(f"tokenFile {user.token_file}, {error}") from None
        if not token.strip():
            raise ConfigError(f"tokenFile {user.token_file} is empty; put the token there")
    basic = user.username or user.password
    if (token and basic) or (user.exec and user.auth_provider):
        both = "a token and a username" if token and basic else "exec and auth-provider"
        raise ConfigError(f"it has both {both}; remove one")
    if user.auth_provider and not (token or basic):
        token = _id_token(user.auth_provider)
    elif user.exec and not (token or basic or cert):
        given = await exec_plugin.run(user.exec, folder, _cluster_info(config, cluster))
        token, cert, key = given.token, given.client_certificate_data, given.client_key_data
    if bool(cert) != bool(key):
        raise ConfigError(
            "a client certificate needs its key, and a key its certificate; give both"
        )
    authorization = f"Bearer {token.strip()}" if token else ""
    if basic:
        authorization = f"Basic {_base64(f'{user.username}:{user.password}')}"
    return msgspec.structs.replace(config, authorization=authorization, cert=cert, key=key)


def _impersonation(user: _User) -> tuple[tuple[str, str], ...]:
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if headers and not user.as_user:
        raise ConfigError("as-uid, as-groups and as-user-extra need a user; set `as`")
    return (("Impersonate-User", user.as_user), *headers) if user.as_user else ()


def _id_token(provider: _Provider) -> str:
    """Only kubectl refreshes it: that may spend the refresh token, whose successor it stores."""
    if provider.name != "oidc":
        raise ConfigError(f"auth-provider {provider.name} is not supported; use its exec plugin")
    token = provider.config.get("id-token", "")
    with contextlib.suppress(ValueError, LookupError, TypeError, msgspec.DecodeError):
        claims = base64.urlsafe_b64decode(token.split(".")[1] + "==")
        if msgspec.json.decode(claims)["exp"] > time.time():
            return token
    raise ConfigError("its id-token is missing or has expired; `kubectl version` refreshes it")


def _cluster_info(config: RestConfig, cluster: _Cluster) -> dict[str, object]:
    """What `provideClusterInfo` tells a plugin."""
    info = {
        "server": cluster.server,
        "tls-server-name": config.server_name,
        "insecure-skip-tls-verify": not config.verify,
        "certificate-authority-data": _base64(config.ca),
        "proxy-url": config.proxy,
    }
    extension = next((e.extension for e in cluster.extensions if e.name == _EXEC_EXTENSION), None)
    return {key: value for key, value in info.items() if value} | {"config": extension}


def _entry(
    files: list[tuple[Path, _File]], kind: str, name: str, shape: type[T], *, optional: bool = False
) -> tuple[Path, T]:
    """The first of that name, and the folder that its paths start from."""
    for folder, file in files:
        for entry in getattr(file, f"{kind}s"):
            if entry.get("name") == name:
                return folder, _convert(entry.get(kind, {}), shape, f"{kind} {name}")
    if optional:
        return Path(), shape()
    raise ConfigError(f"no {kind} {name}; check KUBECONFIG and --context")


def _parse(path: Path) -> _File:
    try:
        content = yaml_tree.load(decode(_read(path, "file")))
    except TextError as error:
        raise ConfigError(f"{path.name}, {error}") from None
    return _convert(without_nulls(content), _File, path.name)


def _convert(value: object, shape: type[T], what: str) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{what}: {error}; correct it") from None


def _scheme(text: str, field: str) -> str:
    with contextlib.suppress(ValueError):
        if (url := URL(text)).host and url.scheme in ("http", "https"):
            return url.scheme
    raise ConfigError(f"{field} is not a URL that jobtide can use; write https://… or http://…")


def _pem(data: str, file: str, folder: Path, field: str) -> str:
    try:
        pem = base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise ConfigError(f"{field}-data is not base64; correct it") from None
    if file and not data:
        pem = _read(folder / file, field)
    # Comments between the blocks may be in any encoding.
    return pem.decode("utf-8-sig", errors="backslashreplace")


def _read(path: Path, field: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{field} {path}: {error.strerror}; correct the path") from None


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _where() -> str:
    return os.environ.get("KUBECONFIG") or _DEFAULT
