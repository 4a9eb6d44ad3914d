"""What a runner answers when it is asked about a ScaledJob."""

from __future__ import annotations

import time

import msgspec
from msgspec.structs import replace

from jobtide.scaledjob.explanation.live import explain
from jobtide.scaledjob.report import Report


def describe(report: Report) -> bytes:
    return msgspec.json.encode(replace(explain(report, time.time()), source="runner"))
