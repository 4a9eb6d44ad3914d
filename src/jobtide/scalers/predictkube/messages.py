"""The messages of PredictKube's MlEngineService."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from jobtide.scalers.common.protobuf import build

METHOD = "/services.MlEngineService/GetPredictMetric"

_messages = build(
    Timestamp={1: "int64 seconds", 2: "int64 nanos"},
    Item={1: "Timestamp timestamp", 2: "double value", 3: "string metric_name"},
    Request={1: "int64 forecast_horizon", 2: "repeated Item observations"},
    Forecast={1: "int64 result_metric"},
)
Forecast = _messages.Forecast


def request(points: Iterable[tuple[float, float]], steps: int, metric: str) -> Any:
    message = _messages.Request(forecast_horizon=steps)
    for at, value in points:
        if not math.isfinite(value):
            continue
        seconds, milliseconds = divmod(round(at * 1000), 1000)
        timestamp = {"seconds": seconds, "nanos": milliseconds * 10**6}
        message.observations.add(timestamp=timestamp, value=value, metric_name=metric)
    return message
