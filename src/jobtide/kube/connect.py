"""Open a connection to the cluster that kubectl would use."""

from __future__ import annotations

import functools
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import msgspec
from yarl import URL

from jobtide.kube import kubeconfig
from jobtide.kube.client import ApiClient
from jobtide.kube.config import ConfigError, RestConfig, as_pod
from jobtide.net import NetError
from jobtide.net.proxy import proxy_for

__all__ = ["ConfigError", "connect"]


@asynccontextmanager
async def connect(
    *, context: str | None = None, prefer_pod: bool = False, qps: float = 0, burst: int = 1
) -> AsyncIterator[ApiClient]:
    """With no `qps`, only the server limits the rate. Raises ConfigError.

    `KUBECONFIG` comes first, then `~/.kube/config`, then the pod's account. `prefer_pod` swaps the
    last two, as controllers do.
    """
    host = os.environ.get("KUBERNETES_SERVICE_HOST", "")
    named = context or os.environ.get("KUBECONFIG")
    in_cluster = host and not named and (prefer_pod or not kubeconfig.paths())

    async def log_in(context: str | None) -> RestConfig:
        return _with_proxy(as_pod(host) if in_cluster else await kubeconfig.load(context))

    config = await log_in(context)
    try:
        # By name, so that a switch of the current context does not make us someone else.
        api = ApiClient(config, functools.partial(log_in, config.context), qps=qps, burst=burst)
    except (ssl.SSLError, NetError, TypeError):
        raise ConfigError("the kubeconfig's certificates are not valid PEM; renew them") from None
    async with aclosing(api):
        yield api


def _with_proxy(config: RestConfig) -> RestConfig:
    try:
        proxy = config.proxy or proxy_for(URL(config.server), os.environ)
    except NetError as error:
        raise ConfigError(str(error)) from None
    return msgspec.structs.replace(config, proxy=str(proxy or ""))
