"""A certificate of the replica's own making, and its place in the APIService's `caBundle`.

Each replica has a key of its own, which never leaves its memory, and adds its certificate to those
that the API server trusts. It serves a renewed one only after the bundle has held it for a moment.
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import msgspec
import structlog
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from jobtide.kube.client import MERGE, ApiClient, ApiError, path_of
from jobtide.operator.certificate import Pair, self_signed
from jobtide.operator.external_metrics.watched import Watched
from jobtide.operator.external_metrics.wire import GROUP, VERSION
from jobtide.runtime.tasks import run_all

log = structlog.get_logger()

_API_SERVICES, _NAME = path_of("apiregistration.k8s.io/v1", "apiservices"), f"{VERSION}.{GROUP}"
_LIFETIME, _RENEWED_AFTER = timedelta(days=14), timedelta(days=7)
# Time for every API server to see a new bundle. It also paces writes that another writer undoes.
_SETTLE_S = 1
_LONGEST_WAIT_S = 60
# A replica that has gone leaves its certificate behind, and a crash loop leaves many.
_MOST_CERTIFICATES = 64


class _Service(msgspec.Struct, frozen=True):
    namespace: str
    name: str


class _Spec(msgspec.Struct, rename="camel"):
    service: _Service | None = None
    ca_bundle: bytes = b""
    unchecked: bool = msgspec.field(default=False, name="insecureSkipTLSVerify")


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str


class _ApiService(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec


class OwnCertificate:
    """For one Service. An APIService that names any other is left alone."""

    def __init__(self, api: ApiClient, namespace: str, service: str) -> None:
        self._api, self._service = api, _Service(namespace, service)
        self._registration = Watched(api, _API_SERVICES, _NAME, _ApiService)
        self._problem, self._started = "", False
        self._serving = self._newest = self._issue()

    def pair(self) -> Pair:
        return self._serving

    def waiting_for(self) -> list[str]:
        if self._started:
            return []
        trust = self._problem or "the API server to trust this replica's certificate"
        return self._registration.waiting_for() or [trust]

    async def run(self) -> None:
        await run_all(self._registration.informer.run(), self._keep_trusted())

    def _issue(self) -> Pair:
        self._renew_at = datetime.now(UTC) + _RENEWED_AFTER
        return self_signed(f"{self._service.name}.{self._service.namespace}.svc", _LIFETIME)

    async def _keep_trusted(self) -> None:
        news = self._registration.news
        await news.wait()
        while True:
            news.clear()
            if datetime.now(UTC) >= self._renew_at:
                self._newest = self._issue()
            done = await self._publish()
            await asyncio.sleep(_SETTLE_S)
            if done:
                self._serving, self._started = self._newest, True
                due_s = (self._renew_at - datetime.now(UTC)).total_seconds()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(due_s, _LONGEST_WAIT_S)):
                        await news.wait()

    async def _publish(self) -> bool:
        """False if it has to be tried again."""
        found = self._registration.value
        if not found or found.spec.service != self._service:
            where = f"{self._service.namespace}/{self._service.name}"
            self._report(f"APIService {_NAME} does not lead to Service {where}")
            return True
        own = [pair.cert for pair in dict.fromkeys((self._serving, self._newest))]
        bundle = amended(found.spec.ca_bundle, own, datetime.now(UTC))
        # An APIService that checks no certificate may not have a bundle.
        if bundle and not found.spec.unchecked:
            patch = {
                "metadata": {"resourceVersion": found.metadata.resource_version},
                "spec": {"caBundle": base64.b64encode(bundle).decode()},
            }
            path = f"{_API_SERVICES}/{_NAME}"
            try:
                await self._api.request(
                    "PATCH", path, patch, content_type=MERGE, lane="aggregation"
                )
            except ApiError as error:
                # In a conflict another replica came first, and the watch brings what it wrote.
                if error.status != 409:
                    self._report(f"cannot add a certificate to APIService {_NAME}: {error}")
                return False
        self._report("")
        return True

    def _report(self, problem: str) -> None:
        if problem and problem != self._problem:
            log.warning("HPAs may not reach this replica", reason=problem)
        self._problem = problem


def amended(bundle: bytes, own: Sequence[str], now: datetime) -> bytes | None:
    """The bundle with `own` at its end, less what has expired. None if it is good as it is.

    The oldest entries make room. So a replica moves its own up before they come near to that.
    """
    mine = [x509.load_pem_x509_certificate(pem.encode()) for pem in own]
    present = []
    with contextlib.suppress(ValueError):
        present = x509.load_pem_x509_certificates(bundle)
    if all(each in present[-_MOST_CERTIFICATES // 2 :] for each in mine):
        return None
    others = [each for each in present if each not in mine and each.not_valid_after_utc > now]
    kept = [*others, *mine][-_MOST_CERTIFICATES:]
    return b"".join(each.public_bytes(Encoding.PEM) for each in kept)
