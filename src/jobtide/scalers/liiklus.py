"""Counts the lag of a consumer group, through a Liiklus gateway."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Annotated

import msgspec

from jobtide.net import Address
from jobtide.scalers.common.dsn import parse_grpc_target, problems_in
from jobtide.triggers import Activation, Key, Problem, Reading, Settings, Target, Trigger
from jobtide.triggers.errors import TriggerError

_SERVICE = "/com.github.bsideup.liiklus.LiiklusService"
_PARTITIONS_IN_MEMORY = 32


class LiiklusSettings(Settings, frozen=True, kw_only=True):
    held_in_count = True

    address: Annotated[str, Key("The gRPC API, as host:port.")]
    topic: Annotated[str, Key("The topic.")]
    group: Annotated[str, Key("The consumer group.")]
    group_version: Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1), Key("Its version.")] = 0
    lag_threshold: Annotated[Target, Key("The lag that one Job takes.")] = 10
    activation_lag_threshold: Activation = 0

    def host_and_port(self) -> Address:
        return parse_grpc_target(self.address)

    def problems(self) -> Iterator[Problem]:
        return problems_in("address", self.host_and_port)


@functools.cache
def _messages() -> SimpleNamespace:
    from jobtide.scalers.common.protobuf import build

    return build(
        Question={1: "string topic", 2: "string group", 3: "int64 version"},
        # It is declared unsigned, but the server writes -1 into it.
        Offset={1: "int64 partition", 2: "int64 offset"},
        Offsets={1: "repeated Offset offsets"},
    )


class Liiklus(Trigger[LiiklusSettings]):
    settings_type = LiiklusSettings
    libraries = ("grpclib", "google.protobuf")
    extra = "liiklus"
    scaler_name = "liiklusScaler"
    metric_format = "liiklus-{topic}"
    min_interval_s = 1.0

    async def start(self) -> None:
        from jobtide.scalers.common.grpc import shared_channel

        self._channel = await shared_channel(self.context, self.settings.host_and_port(), None)

    async def read(self) -> Reading:
        settings, each = self.settings, self.settings.lag_threshold
        # These come first, so that none is ahead of its partition's end.
        done = await self._offsets(
            "GetOffsets", group=settings.group, version=settings.group_version
        )
        if not (ends := await self._offsets("GetEndOffsets")):
            raise TriggerError(f'has no partitions of topic "{settings.topic}"')
        lag = _lag(ends, done)
        # KEDA rounds down here, so a remainder can ask for one Job more than there are partitions.
        count = each * len(ends) if lag // each > len(ends) else lag
        return settings.reading(
            count,
            active=lag > settings.activation_lag_threshold,
            # The count is cut, so it may stand still under real work.
            taken=sum(offset + 1 for offset in done.values()),
        )

    async def _offsets(self, method: str, **fields: object) -> dict[int, int]:
        question = _messages().Question(topic=self.settings.topic, **fields)
        reply = await self._channel.call(f"{_SERVICE}/{method}", question, _messages().Offsets)
        return {each.partition: each.offset for each in reply.offsets}


def _lag(ends: Mapping[int, int], done: Mapping[int, int]) -> int:
    """Each gives the offset of a partition's last record: in the topic, and acknowledged.

    An empty partition ends at -1, except in the in-memory store, where it ends at 0. That store
    always has the same number of partitions.
    """
    zero_is_a_record = len(ends) != _PARTITIONS_IN_MEMORY or min(ends.values()) < 0
    return sum(
        max(end - done.get(partition, -1), 0)
        for partition, end in ends.items()
        if end or zero_is_a_record
    )
