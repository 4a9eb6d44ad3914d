"""Which Kubernetes events are also CloudEvents, and the attributes that they get."""

from __future__ import annotations

import time
import uuid
from urllib.parse import quote

import msgspec

from jobtide.api.cloudevents import EventType
from jobtide.api.ref import Ref
from jobtide.api.status import Event, timestamp

_LONGEST_MESSAGE = 1024
_TYPES: dict[str, EventType] = {
    "ScaledObjectReady": "keda.scaledobject.ready.v1",
    "ScaledObjectCheckFailed": "keda.scaledobject.failed.v1",
    "ScaledObjectUpdateFailed": "keda.scaledobject.failed.v1",
    "ScaledObjectOtherWriter": "keda.scaledobject.failed.v1",
    "ScaledObjectDeleted": "keda.scaledobject.removed.v1",
    "ScaledObjectPaused": "keda.scaledobject.paused.v1",
    "ScaledObjectUnpaused": "keda.scaledobject.unpaused.v1",
    "ScaledJobReady": "keda.scaledjob.ready.v1",
    "ScaledJobCheckFailed": "keda.scaledjob.failed.v1",
    "ScaledJobRolloutHeld": "keda.scaledjob.failed.v1",
    "ScaledJobDeleted": "keda.scaledjob.removed.v1",
    "ScaledJobPaused": "keda.scaledjob.paused.v1",
    "ScaledJobUnpaused": "keda.scaledjob.unpaused.v1",
    "ScaledJobRolloutCleanupStarted": "keda.scaledjob.rolloutcleanup.started.v1",
    "ScaledJobRolloutCleanupCompleted": "keda.scaledjob.rolloutcleanup.completed.v1",
    "ScaledJobRolloutCleanupFailed": "keda.scaledjob.rolloutcleanup.failed.v1",
    "TriggerAuthenticationAdded": "keda.authentication.triggerauthentication.created.v1",
    "TriggerAuthenticationUpdated": "keda.authentication.triggerauthentication.updated.v1",
    "TriggerAuthenticationDeleted": "keda.authentication.triggerauthentication.removed.v1",
    "ClusterTriggerAuthenticationAdded": (
        "keda.authentication.clustertriggerauthentication.created.v1"
    ),
    "ClusterTriggerAuthenticationUpdated": (
        "keda.authentication.clustertriggerauthentication.updated.v1"
    ),
    "ClusterTriggerAuthenticationDeleted": (
        "keda.authentication.clustertriggerauthentication.removed.v1"
    ),
}


class CloudEvent(msgspec.Struct, frozen=True, kw_only=True):
    """Every source that wants it shares this one, and each try carries the same `id`."""

    id: str
    type: EventType
    time: str
    about: Ref
    reason: str
    message: str

    @property
    def data(self) -> dict[str, str]:
        return {"reason": self.reason, "message": self.message}

    def attributes(self, cluster_name: str, operator_namespace: str) -> dict[str, str]:
        about = self.about
        return {
            "specversion": "1.0",
            "id": self.id,
            "type": self.type,
            "time": self.time,
            # The specification makes this one a URI, and the subject any text.
            "source": quote(f"/{cluster_name}/{operator_namespace}/keda", safe="/:@&=+$,;"),
            "subject": f"/{cluster_name}/{about.namespace}/{about.kind.lower()}/{about.name}",
        }


def cloud_event(about: Ref, event: Event) -> CloudEvent | None:
    """None for an event that has no type among KEDA's."""
    if (event_type := _TYPES.get(event.reason)) is None:
        return None
    return CloudEvent(
        id=str(uuid.uuid4()),
        type=event_type,
        time=timestamp(time.time()),
        about=about,
        reason=event.reason,
        message=event.message[:_LONGEST_MESSAGE],
    )
