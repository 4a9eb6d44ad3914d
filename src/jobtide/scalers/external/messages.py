"""The gRPC service that KEDA's external scalers offer."""

from __future__ import annotations

from jobtide.scalers.common.protobuf import build

SERVICE = "/externalscaler.ExternalScaler"

messages = build(
    Entry={1: "string key", 2: "string value"},
    Owner={1: "string name", 2: "string namespace", 3: "repeated Entry metadata"},
    Activity={1: "bool active"},
    # A target and a value have the same fields.
    Metric={1: "string name", 2: "int64 whole", 3: "double exact"},
    Metrics={1: "repeated Metric metrics"},
    Question={1: "Owner owner", 2: "string metric"},
)
