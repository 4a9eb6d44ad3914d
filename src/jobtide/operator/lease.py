"""Leader election on a Lease. Times are judged by our own clock, so skew does not matter."""

from __future__ import annotations

import asyncio
import math
import socket
import uuid
from collections.abc import Callable
from datetime import UTC, datetime

import structlog

from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import decoded, is_older
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import monotonic

log = structlog.get_logger()

_DURATION_S = 15
_RENEW_S = 2
# A leader that cannot renew stops writing well before a standby may start,
# and the standby is at work before the duration is over.
_WRITE_FOR = 2 / 3
_TAKE_AFTER = 5 / 6
_STANDBY_POLL_S = 0.5
_REQUEST_S = 3


class Lease:
    def __init__(self, api: ApiClient, namespace: str, name: str) -> None:
        self._api, self._name = api, name
        self._path = path_of("coordination.k8s.io/v1", "leases", namespace, name)
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._renewed_at = -math.inf
        self._seen: Manifest = {}
        self._seen_at = -math.inf
        self._version = ""
        self._released = False
        self.on_rewind: Callable[[], None] = lambda: None
        """Called when the Lease has gone back in time. It is written so often that any restore of
        etcd shows in it."""
        self.held = False
        """Stays true through an outage, until another holder is seen."""
        self.error = ""
        self.settled = False
        """Whether the Lease has been read at all."""

    def may_write(self) -> bool:
        return self.held and monotonic() < self._renewed_at + _DURATION_S * _WRITE_FOR

    async def run(self, changed: Callable[[], None]) -> None:
        """Campaign for ever, calling `changed` after each change of `held`."""
        while True:
            was_held = self.held
            try:
                await self._campaign()
                self.error, self.settled = "", True
            except ApiError as error:
                if error.status != 409 and str(error) != self.error:
                    self.error = str(error)
                    log.warning("cannot reach the Lease", lease=self._name, error=self.error)
            if self.held != was_held:
                log.info("leading" if self.held else "lost the Lease", lease=self._name)
                changed()
            fresh = self.held and monotonic() < self._renewed_at + _RENEW_S
            await asyncio.sleep(_RENEW_S if fresh else _STANDBY_POLL_S)

    async def release(self) -> None:
        """Let a standby take over at once. Call it only when nothing more will be written."""
        if self._released:
            return
        self.held, self._released = False, True
        try:
            async with asyncio.timeout(_REQUEST_S):
                lease = await self._request("GET", self._path)
                if lease["spec"].get("holderIdentity") == self._identity:
                    lease["spec"]["holderIdentity"] = ""
                    await self._request("PUT", self._path, lease)
        except (ApiError, TimeoutError) as error:
            log.warning(
                "cannot release the Lease", lease=self._name, error=str(error) or "no answer"
            )

    async def _campaign(self) -> None:
        try:
            lease = await self._request("GET", self._path)
        except ApiError as error:
            if error.status != 404:
                raise
            lease = {"metadata": {"name": self._name}, "spec": {}}
        stored = "resourceVersion" in lease["metadata"]
        # The holder of a Lease that someone deleted is still at work, until it would expire.
        # So is the holder of one that names us again because etcd was restored.
        ours = lease["spec"].get("holderIdentity") == self._identity
        if stored and not ours and lease["spec"] != self._seen:
            self._seen, self._seen_at = lease["spec"], monotonic()
        if self._seen.get("holderIdentity") not in (None, "", self._identity):
            self.held = False
            duration_s = self._seen.get("leaseDurationSeconds") or _DURATION_S
            if monotonic() < self._seen_at + duration_s * _TAKE_AFTER:
                return
        asked_at = monotonic()
        lease["spec"] = self._claim(lease["spec"])
        if stored:
            await self._request("PUT", self._path, lease)
        else:
            await self._request("POST", self._path.rpartition("/")[0], lease)
        self._seen, self._renewed_at, self.held = lease["spec"], asked_at, True

    def _claim(self, spec: Manifest) -> Manifest:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        claim = {"leaseDurationSeconds": _DURATION_S, "renewTime": now}
        if spec.get("holderIdentity") != self._identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            claim |= {
                "holderIdentity": self._identity,
                "acquireTime": now,
                "leaseTransitions": transitions,
            }
        return spec | claim

    async def _request(self, method: str, path: str, body: object = None) -> Manifest:
        reply = await self._api.request(method, path, body, lane="lease", timeout_s=_REQUEST_S)
        lease: Manifest = {"spec": {}} | decoded(reply.body, dict)
        before, self._version = self._version, lease.get("metadata", {}).get("resourceVersion", "")
        if is_older(self._version, before):
            self.on_rewind()
        return lease
