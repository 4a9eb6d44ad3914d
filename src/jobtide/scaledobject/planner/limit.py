"""Why a count is not what the triggers ask for."""

from __future__ import annotations

from typing import Literal

import msgspec


class Limit(msgspec.Struct, frozen=True, gc=False):
    reason: Literal[
        "MaxReplicaCount",
        "BusyPods",
        "BusyPodNotReady",
        "RolloutUnderWay",
        "TriggerUnknown",
        "NewObject",
        "ScalingPolicy",
        "OneWayPause",
    ]
    message: str
