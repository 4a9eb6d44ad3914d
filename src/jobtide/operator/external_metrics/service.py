"""The API's routes, behind authentication and authorization. Every replica answers them."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from http import HTTPStatus
from pathlib import Path

import msgspec
from aiohttp import web

from jobtide.api.scaledobject.names import NAME_LABEL
from jobtide.kube.client import ApiClient
from jobtide.manifests.values import Manifest
from jobtide.operator.certificate import ServerContext, from_folder
from jobtide.operator.external_metrics import wire
from jobtide.operator.external_metrics.authorizer import Authorizer
from jobtide.operator.external_metrics.front_proxy import FrontProxy
from jobtide.operator.reviews import NoVerdict, User
from jobtide.runtime.tasks import run_all
from jobtide.scaledobject.metrics import NoMetric

Read = Callable[[str, str, str], Awaitable[float]]
"""Given a namespace, a ScaledObject and a metric, the value. Raises NoMetric."""

_Handler = Callable[[web.Request, User], Awaitable[web.Response]]
# By default a part of a path may hold no brace, which a Redis key with a hash tag does.
_METRIC_PATH = "/namespaces/{namespace}/{metric:[^/]+}"


class ExternalMetrics:
    def __init__(
        self, api: ApiClient, read: Read, cert_dir: Path | None, service: tuple[str, str]
    ) -> None:
        """With no `cert_dir` it makes a certificate for `service`, a namespace and a name."""
        self._read, self._authorizer, self._front_proxy = read, Authorizer(api), FrontProxy(api)
        self._own = None
        if cert_dir:
            pair = from_folder(cert_dir)
        else:
            # Here, since it brings a large library.
            from jobtide.operator.external_metrics.own_certificate import OwnCertificate

            self._own = OwnCertificate(api, *service)
            pair = self._own.pair
        self.tls = ServerContext(pair, lambda: self._front_proxy.settings.ca)
        root = f"/apis/{wire.API_VERSION}"
        self.routes = [
            web.get(root, self._authenticated(self._discovery)),
            web.get(root + _METRIC_PATH, self._authenticated(self._value)),
        ]

    def waiting_for(self) -> list[str]:
        return self._front_proxy.waiting_for() + (self._own.waiting_for() if self._own else [])

    async def run(self) -> None:
        async with aclosing(self._authorizer):
            await run_all(self._front_proxy.run(), *([self._own.run()] if self._own else []))

    def _authenticated(self, handler: _Handler) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def checked(request: web.Request) -> web.Response:
            connection = request.get_extra_info("ssl_object")
            if not connection or not self.tls.verified_by_current_ca(connection):
                # The API server repeats the request on a new connection, which is checked afresh.
                if request.transport:
                    request.transport.abort()
                raise asyncio.CancelledError
            peer = request.get_extra_info("peercert")
            user = self._front_proxy.settings.user(peer, request.headers)
            if user:
                return await handler(request, user)
            refusal = _failure(HTTPStatus.UNAUTHORIZED, "ask through the Kubernetes API server")
            refusal.force_close()
            return refusal

        return checked

    async def _discovery(self, request: web.Request, user: User) -> web.Response:
        return _reply(wire.RESOURCES)

    async def _value(self, request: web.Request, user: User) -> web.Response:
        namespace, metric = request.match_info["namespace"], request.match_info["metric"]
        try:
            if not await self._authorizer.allowed(user, namespace, metric):
                what = f"list {metric!r} of {wire.GROUP} in the namespace {namespace!r}"
                return _failure(HTTPStatus.FORBIDDEN, f"user {user.username!r} may not {what}")
            if not (name := wire.scaled_object_in(request.query.get("labelSelector", ""))):
                fix = f"labelSelector: name a ScaledObject, as {NAME_LABEL}=NAME"
                return _failure(HTTPStatus.BAD_REQUEST, fix)
            value = await self._read(namespace, name, metric)
        except NoVerdict:
            cause = "the request cannot be reviewed; see the operator's log"
            return _failure(HTTPStatus.SERVICE_UNAVAILABLE, cause)
        except NoMetric as error:
            status = HTTPStatus.NOT_FOUND if error.missing else HTTPStatus.INTERNAL_SERVER_ERROR
            return _failure(status, str(error))
        return _reply(wire.value_list(metric, value, time.time()))


def _reply(body: Manifest, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body), status=status, content_type="application/json"
    )


def _failure(status: HTTPStatus, message: str) -> web.Response:
    return _reply(wire.failure(status, message), status.value)
