"""What a running operator costs while nothing changes."""

import time
from typing import NamedTuple

from bench.stage import Stage, cpu_s, memory_mib
from tests.support.audit import WRITES
from tests.support.operator import Operator

IDLE_S = 5
_WRITES_OVER_S = 30
# Longer than an operator may put off a status or an event.
_SILENCE_S = 12


class Cost(NamedTuple):
    memory_mib: float
    cpu_percent: float
    writes: int
    """In the busiest 30 s, if the API server keeps an audit log."""
    connections: int
    commands: int


def settle(stage: Stage, operator: Operator, longest_s: float) -> None:
    """Until the operator has stopped writing, or clearly never will."""
    mark, began = stage.control_plane.audit.mark(), time.monotonic()
    writes, written_at = 0, began
    while time.monotonic() < min(written_at + _SILENCE_S, began + longest_s):
        time.sleep(1)
        if writes != (writes := _writes(stage, operator, mark)):
            written_at = time.monotonic()


def watch(stage: Stage, operator: Operator, seconds: int) -> Cost:
    """With the operator's metrics adapter, if it has one."""
    servers, memory, connections, writes = [operator, *stage.adapters], [], [], [0]
    audit = stage.control_plane.audit
    with stage.redis.client() as redis:
        commands = redis.info("stats")["total_commands_processed"]
        mark, began = audit and audit.mark(), time.monotonic()
        cpu_before_s = sum(map(cpu_s, servers))
        for second in range(1, seconds + 1):
            time.sleep(max(began + second - time.monotonic(), 0))
            memory.append(sum(map(memory_mib, servers)))
            connections.append(redis.info("clients")["connected_clients"] - 1)
            writes.append(_writes(stage, operator, mark) if audit else 0)
        cpu = (sum(map(cpu_s, servers)) - cpu_before_s) / (time.monotonic() - began)
        commands = redis.info("stats")["total_commands_processed"] - commands - seconds - 1
    busiest = max(total - writes[max(at - _WRITES_OVER_S, 0)] for at, total in enumerate(writes))
    return Cost(max(memory), 100 * cpu, busiest, max(connections), commands)


def _writes(stage: Stage, operator: Operator, since: int) -> int:
    """A review of somebody's rights is sent as a create, but stores nothing."""
    requests = stage.control_plane.audit.requests(operator.user, since=since, verb=WRITES)
    return sum(request.resource != "subjectaccessreviews" for request in requests)
