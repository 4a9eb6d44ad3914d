"""Store the status and the events of an object of any of our kinds."""

from __future__ import annotations

import time
import uuid

from jobtide.api.ref import Ref
from jobtide.api.status import Event, timestamp
from jobtide.kube.client import ApiClient, path_of
from jobtide.kube.resources import path_to, reference_to
from jobtide.manifests.values import Manifest

_LONGEST_EVENT = 1024


class KubeWriter:
    def __init__(self, api: ApiClient) -> None:
        self._api = api

    async def write_status(self, ref: Ref, uid: str, status: Manifest) -> None:
        await self._api.request(
            "PATCH",
            f"{path_to(ref)}/status",
            [
                {"op": "test", "path": "/metadata/uid", "value": uid},
                {"op": "add", "path": "/status", "value": status},
            ],
            query={"fieldValidation": "Ignore"},
            content_type="application/json-patch+json",
            lane="status",
        )

    async def record_event(self, ref: Ref, uid: str, event: Event) -> None:
        now = timestamp(time.time())
        body = {
            "metadata": {"name": f"{ref.name[:200].rstrip('.-')}.{uuid.uuid4().hex[:16]}"},
            "involvedObject": reference_to(ref, uid) | {"namespace": ref.namespace},
            "type": event.type,
            "reason": event.reason,
            "message": event.message[:_LONGEST_EVENT],
            "source": {"component": "jobtide"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        path = path_of("v1", "events", ref.namespace or "default")
        await self._api.request("POST", path, body, lane="background")
