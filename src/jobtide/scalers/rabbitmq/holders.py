"""Which of a vhost's channels hold the messages of some queues. No I/O.

RabbitMQ tells how many messages a channel holds, but not from which queue. That follows from what
the channel consumes, or else from the totals.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence, Set
from typing import Any

import msgspec

from jobtide.triggers.holders import named


class Channel(msgspec.Struct, frozen=True):
    name: str = ""
    messages_unacknowledged: int = 0
    # Details that are not known yet come as an empty list.
    connection_details: dict[str, Any] | tuple[()] = ()
    message_stats: dict[str, Any] | tuple[()] = ()


class Consumer(msgspec.Struct, frozen=True):
    queue: dict[str, str]
    channel_details: dict[str, str] | tuple[()] = ()
    ack_required: bool = True


class Holder(msgspec.Struct, frozen=True):
    address: str | None
    held: int
    queues: frozenset[str] | None
    """Those that it can have its messages from. None if that is any."""


def holders_in(channels: Sequence[Channel], consumers: Sequence[Consumer]) -> list[Holder]:
    consumed = defaultdict(set)
    for consumer in consumers:
        if consumer.ack_required:
            consumed[dict(consumer.channel_details).get("name")].add(consumer.queue.get("name", ""))
    holders = []
    for channel in channels:
        if channel.messages_unacknowledged:
            # Neither basic.get nor a consumer that was cancelled leaves a link to its queue.
            linked = channel.name in consumed and not dict(channel.message_stats).get("get")
            host = dict(channel.connection_details).get("peer_host")
            holders.append(
                Holder(
                    host if isinstance(host, str) and host != "unknown" else None,
                    channel.messages_unacknowledged,
                    frozenset(consumed[channel.name]) if linked else None,
                )
            )
    return holders


def addresses(holders: Sequence[Holder], queues: Set[str], held: int) -> frozenset[str] | None:
    """Of the channels that are sure to hold some of the `held` messages of these queues."""
    sure = [each for each in holders if each.queues is None or not each.queues.isdisjoint(queues)]
    if sum(each.held for each in sure) != held:
        sure = [each for each in sure if each.queues and each.queues <= queues]
    # Channels and queues report at different moments. Names that run ahead of the queue's counts
    # would show a message as both held and waiting.
    if 0 < sum(each.held for each in sure) <= held:
        return named(each.address for each in sure)
    return None
