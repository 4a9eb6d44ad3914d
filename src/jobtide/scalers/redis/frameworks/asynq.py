"""The tasks of an Asynq queue."""

from __future__ import annotations

import asyncio
import contextlib
import time
from typing import Annotated, Any

from jobtide.net import NetError
from jobtide.runtime.clock import monotonic
from jobtide.scalers.common.concurrency import gather
from jobtide.scalers.redis.frameworks.base import FrameworkSettings, FrameworkTrigger
from jobtide.scalers.redis.frameworks.script import MOST_ENTRIES, Census
from jobtide.scalers.redis.resp import command
from jobtide.triggers import Key, TriggerError
from jobtide.triggers.holders import ASK_AGAIN_S
from jobtide.triggers.settings import Duration, Whole

# Servers list their tasks every 5 s.
_LIST_AGAIN_S = 2.0
_CLOCK_SKEW_S = 60
_TASKS_OF_A_SERVER = 20

_LUA = """
local pending, scheduled, retry, leases, pause, groups, batches = unpack(KEYS)
paused = lives(pause)
waiting = call('LLEN', pending) + split(scheduled) + split(retry) + split(batches)

-- A server takes over a lease 30 s after its end, unless the task is gone.
local expired = call('ZCOUNT', leases, '-inf', string.format('%.17g', now - 30))
waiting, held = waiting + expired, call('ZCARD', leases) - expired
scan(expired, function(index)
  local id = call('ZRANGE', leases, index, index)[1]
  waiting = waiting - 1 + call('EXISTS', args.prefix .. 't:' .. id)
end)
-- These are the tasks' IDs, for which `census` finds the servers.
scan(held, function(index)
  local id, ends = unpack(call('ZRANGE', leases, expired + index, expired + index, 'WITHSCORES'))
  due(ends + 30)
  holder(id)
end)

-- A server makes one task of a group, once the group is full, old or quiet.
local names = call('SRANDMEMBER', groups, MOST_ENTRIES)
scan(#names, function(index)
  local group = args.prefix .. 'g:' .. names[index + 1]
  watch(group)
  local count = call('ZCARD', group)
  local function added(rank) return call('ZRANGE', group, rank, rank, 'WITHSCORES')[2] end
  if args.most > 0 and count >= args.most then
    waiting = waiting + math.floor(count / args.most)
  elseif count > 0 then
    local old = args.delay_s > 0 and due(added(0) + args.delay_s)
    if old or due(added(-1) + args.grace_s) then waiting = waiting + 1 end
  end
end)
"""


class AsynqSettings(FrameworkSettings, frozen=True, kw_only=True):
    group_grace_period: Annotated[
        Duration, Key("The servers' GroupGracePeriod: a group that is quiet this long is due.")
    ] = Duration(60)
    group_max_delay: Annotated[Duration, Key("The servers' GroupMaxDelay.")] = Duration(0)
    group_max_size: Annotated[Whole, Key("The servers' GroupMaxSize.")] = 0


class Asynq(FrameworkTrigger[AsynqSettings]):
    settings_type = AsynqSettings
    lua = _LUA
    names_holders = True

    _list_at = 0.0

    @property
    def keys(self) -> list[str]:
        ends = "pending", "scheduled", "retry", "lease", "paused", "groups", "aggregation_sets"
        return [self.arguments["prefix"] + end for end in ends]

    @property
    def arguments(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "prefix": f"asynq:{{{settings.queue_name}}}:",
            "grace_s": settings.group_grace_period,
            "delay_s": settings.group_max_delay,
            "most": settings.group_max_size,
        }

    async def start(self) -> None:
        await super().start()
        self._server_of: dict[bytes, bytes] = {}

    async def census(self) -> Census:
        found = await super().census()
        if found.held and monotonic() >= self._list_at:
            self._list_at = monotonic() + ASK_AGAIN_S
            with contextlib.suppress(TriggerError, NetError, TimeoutError):
                # Half, so that the count is in time whatever happens here.
                async with asyncio.timeout(self.context.policy.timeout_s / 2):
                    # Each list is a sample, so one that lacks a task says nothing about it.
                    self._server_of |= await self._running_tasks()
                self._list_at = monotonic() + _LIST_AGAIN_S
        known = {id_: self._server_of[id_] for id_ in found.holders if id_ in self._server_of}
        if len(known) < len(found.holders):
            found.wake_in_ms = min(found.wake_in_ms, int(1000 * _LIST_AGAIN_S))
        # A task that has been let go may be another server's when it is next seen.
        self._server_of, found.holders = known, list(known.values())
        return found

    async def _running_tasks(self) -> dict[bytes, bytes]:
        """Each server has a slot of its own in a cluster, so the script cannot reach these."""
        since = str(time.time() - _CLOCK_SKEW_S)
        newest = "+inf", since, "LIMIT", "0", str(MOST_ENTRIES)
        keys = await self._names("ZREVRANGEBYSCORE", "asynq:workers", *newest)
        tasks = await gather(
            self._names("HRANDFIELD", key.decode(errors="replace"), str(_TASKS_OF_A_SERVER))
            for key in keys
        )
        servers = (key.removeprefix(b"asynq:workers:").strip(b"{}") for key in keys)
        return {id_: server for server, ids in zip(servers, tasks, strict=True) for id_ in ids}

    async def _names(self, *words: str) -> list[bytes]:
        reply = await self.ask(command(*words), elsewhere=True)
        if not isinstance(reply, list) or not all(isinstance(name, bytes) for name in reply):
            raise self.refused(words[0], reply)
        return reply
