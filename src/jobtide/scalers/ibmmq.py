"""Counts the messages on IBM MQ queues, through the administrative REST API."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from jobtide.scalers.common.concurrency import gather
from jobtide.scalers.common.http import HttpSettings, HttpTrigger
from jobtide.scalers.common.http_auth import basic
from jobtide.triggers import (
    A,
    Activation,
    E,
    HttpUrl,
    Key,
    M,
    Problem,
    Reading,
    Target,
    TriggerError,
)

_MOST_NAMES = 100
_REASONS = {2035: "this user may not display", 2085: "has no local"}


class IbmMqSettings(HttpSettings, frozen=True, kw_only=True):
    held_in_count = False

    host: Annotated[
        HttpUrl, Key("As https://host:9443/ibmmq/rest/v2/admin/action/qmgr/MANAGER/mqsc.")
    ]
    queue_name: Annotated[
        tuple[str, ...], Key("Local queues. A name may end in *.", aliases=("queueNames",))
    ]
    operation: Annotated[Literal["max", "avg", "sum"], Key("How to combine their depths.")] = "max"
    queue_depth: Annotated[Target, Key("Messages for one Job.")] = 20
    activation_queue_depth: Activation = 0
    username: Annotated[str, Key("A user who may display the queues.", A, E, M)]
    password: Annotated[str, Key("Its password or API key.", A, E, M, secret=True)]

    def problems(self) -> Iterator[Problem]:
        if not 0 < len(self.queue_name) <= _MOST_NAMES:
            yield Problem("queueName", f"name from 1 to {_MOST_NAMES} queues; a name may end in *")

    def headers(self) -> dict[str, str]:
        # Each POST needs this header, whatever its value.
        return {"Authorization": basic(self.username, self.password), "ibm-mq-rest-csrf-token": "1"}


class _Queue(msgspec.Struct):
    curdepth: int | None = None


class _Response(msgspec.Struct, rename="camel"):
    reason_code: int = 0
    parameters: _Queue = msgspec.field(default_factory=_Queue)


class _Result(msgspec.Struct, rename="camel"):
    command_response: list[_Response]
    overall_reason_code: int = 0


class IbmMq(HttpTrigger[IbmMqSettings]):
    """A queue's depth falls when a message is got, even before that is committed."""

    settings_type = IbmMqSettings
    scaler_name = "ibmmqScaler"
    metric_format = "ibmmq-{queue_name[0]}"

    async def read(self) -> Reading:
        settings = self.settings
        depths = [
            n for found in await gather(map(self._depths, settings.queue_name)) for n in found
        ]
        # KEDA rounds an average down.
        counts = {"max": max(depths), "sum": sum(depths), "avg": sum(depths) // len(depths)}
        return settings.reading(counts[settings.operation])

    async def _depths(self, name: str) -> list[int]:
        command = {"type": "runCommandJSON", "command": "display", "qualifier": "qlocal"}
        body = command | {"name": name, "responseParameters": ["CURDEPTH"]}
        result = await self.fetch(_Result, self.settings.host, method="POST", json=body)
        # A command that fails still gets the status 200.
        reasons = [each.reason_code for each in result.command_response]
        if reason := next(filter(None, reasons), result.overall_reason_code):
            cause = _REASONS.get(reason, "could not display")
            raise TriggerError(f'{cause} queue "{name}" (reason {reason})')
        found = (each.parameters.curdepth for each in result.command_response)
        if not (depths := [depth for depth in found if depth is not None]):
            raise TriggerError(f'gave no depth for queue "{name}"')
        return depths
