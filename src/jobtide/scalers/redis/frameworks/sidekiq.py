"""The jobs of a Sidekiq queue."""

from __future__ import annotations

from typing import Annotated

from msgspec.structs import replace

from jobtide.scalers.redis.frameworks.base import FrameworkSettings, FrameworkTrigger
from jobtide.triggers import Key, Reading

_HEARTBEAT_S = 10.0

_LUA = """
local queue, schedule, retry, processes, pauses = unpack(KEYS)
paused = call('SISMEMBER', pauses, args.queue) == 1
waiting = call('LLEN', queue)

-- All queues share these sets. A worker moves every due job, so finding one is enough to start it.
-- Until then each read goes on where the last one stopped.
for name, key in pairs({schedule = schedule, retry = retry}) do
  local length, found = split(key), 0
  local first = (state[name] or 0) < length and state[name] or 0
  local seen = scan(length - first, function(index)
    local job = decode(call('ZRANGE', key, first + index, first + index)[1])
    if (job.queue or 'default') == args.queue then found = found + 1 end
  end, 2)
  waiting = waiting + found
  state[name] = found > 0 and first or first + seen < length and first + seen or 0
  if seen < length then
    due(now + 1)
    blind_spot = 'more scheduled jobs are due than one read looks at, so the count may be too' ..
      ' low. Any Sidekiq process that runs moves them to their queues.'
  end
end

local ids = call('SRANDMEMBER', processes, MOST_ENTRIES)
local seen = scan(#ids, function(index)
  local id = ids[index + 1]
  local info, count = unpack(call('HMGET', args.prefix .. id, 'info', 'busy'))
  local queues, busy = decode(info or '').queues, tonumber(count) or 0
  local serves, only = type(queues) ~= 'table', type(queues) == 'table'
  for _, name in ipairs(only and queues or {}) do
    serves, only = serves or name == args.queue, only and name == args.queue
  end
  if not (info and serves) then return end
  -- Each heartbeat writes this key last, and it expires once the process is dead.
  watch(args.prefix .. id)
  if busy > 0 and lives(args.prefix .. id) and not only then
    local works = call('HVALS', args.prefix .. id .. ':work')
    -- It has this name up to Sidekiq 6.4.1, which Debian 12 ships.
    if #works == 0 then works = call('HVALS', args.prefix .. id .. ':workers') end
    busy = 0
    for _, work in ipairs(works) do
      if decode(work).queue == args.queue then busy = busy + 1 end
    end
  end
  held = held + busy
  if busy > 0 then holder(id) end
end)
local all = call('SCARD', processes)
if seen < all then
  held = math.max(held * all / seen, 1)
  blind_spot = 'Sidekiq runs more than one read looks at, so held jobs are estimated. Give each' ..
    ' process one queue, or use fewer processes.'
end
"""


class SidekiqSettings(FrameworkSettings, frozen=True, kw_only=True):
    key_prefix: Annotated[str, Key("The namespace, if Sidekiq has one; without the colon.")] = ""


class Sidekiq(FrameworkTrigger[SidekiqSettings]):
    settings_type = SidekiqSettings
    lua = _LUA
    names_holders = True
    held_lag_s = _HEARTBEAT_S + 2
    one_slot_advice = "Sidekiq needs a single server or Sentinel, or a namespace such as {sidekiq}"

    @property
    def keys(self) -> list[str]:
        ends = f"queue:{self.settings.queue_name}", "schedule", "retry", "processes", "paused"
        return [self.arguments["prefix"] + end for end in ends]

    @property
    def arguments(self) -> dict[str, str]:
        prefix = self.settings.key_prefix
        return {"prefix": prefix and f"{prefix}:", "queue": self.settings.queue_name}

    async def read(self) -> Reading:
        return replace(await super().read(), stale_s=_HEARTBEAT_S)
