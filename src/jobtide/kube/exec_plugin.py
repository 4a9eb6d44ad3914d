"""Ask a kubeconfig's `exec` plugin for credentials."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import msgspec

from jobtide.kube.config import ConfigError

_KIND = "ExecCredential"


class _Variable(msgspec.Struct):
    name: str
    value: str = ""


class Plugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class Credential(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""


class _Output(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    status: Credential


async def run(plugin: Plugin, folder: Path, cluster: Mapping[str, object]) -> Credential:
    """`folder` holds the kubeconfig. The plugin's prompts and errors go to standard error."""
    who = f"the exec plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise ConfigError(f"{who} has interactiveMode: Always; run this in a terminal")
    spec = {"interactive": interactive} | (
        {"cluster": cluster} if plugin.provide_cluster_info else {}
    )
    request = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": _KIND, "spec": spec})
    variables = {variable.name: variable.value for variable in plugin.env}
    try:
        process = await asyncio.create_subprocess_exec(
            folder / plugin.command if os.sep in plugin.command else plugin.command,
            *plugin.args,
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": request.decode()},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        fix = plugin.install_hint.strip() or "install it, or correct exec.command"
        raise ConfigError(f"{who} cannot be run: {error.strerror}; {fix}") from None
    try:
        printed, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise ConfigError(f"{who} exited with status {process.returncode}; log in again with it")
    try:
        output = msgspec.json.decode(printed, type=_Output)
    except msgspec.DecodeError:
        raise ConfigError(f"{who} printed no {_KIND}; check exec.args") from None
    if (output.api_version, output.kind) != (plugin.api_version, _KIND):
        raise ConfigError(
            f"{who} printed no {_KIND} of {plugin.api_version}; check exec.apiVersion"
        )
    if not (output.status.token.strip() or output.status.client_certificate_data):
        raise ConfigError(f"{who} gave neither a token nor a certificate; log in again with it")
    return output.status
