"""The messages of a Dramatiq queue."""

from __future__ import annotations

from typing import Annotated, Any

from jobtide.scalers.redis.frameworks.base import FrameworkSettings, FrameworkTrigger
from jobtide.triggers import Key
from jobtide.triggers.settings import Duration

_LUA = """
local queue, messages, delay_queue, delayed = unpack(KEYS)
-- Not among KEYS, because every command of every worker writes it.
local heartbeats = args.prefix .. ':__heartbeats__'

-- Of the messages that have left a list: how many live workers have, how many dead ones, and the
-- live ones' sets. Producers have heartbeats too, so the newest are looked at first.
local function fetched(name, list, hash)
  local left, live, dead, sets = call('HLEN', hash) - call('LLEN', list), 0, 0, {}
  local all, alive = call('ZCARD', heartbeats), true
  local seen = scan(all, function(index)
    if left <= 0 then return false end
    local worker, beat = unpack(call('ZREVRANGE', heartbeats, index, index, 'WITHSCORES'))
    local set = args.prefix .. ':__acks__.' .. worker .. '.' .. name
    local count, ends = call('SCARD', set), beat / 1000 + args.timeout_s
    left, alive = left - count, ends > now
    if count > 0 and due(ends) then
      dead = dead + count
    elseif count > 0 then
      live, sets[#sets + 1] = live + count, set
    end
  end)
  left = seen < all and math.max(left, 0) or 0
  return live + (alive and left or 0), dead + (alive and 0 or left), sets
end

local abandoned
held, abandoned = fetched(args.queue, queue, messages)
waiting = call('LLEN', queue) + abandoned

-- A live worker keeps delayed messages in memory, and queues them itself when they are due.
local _, forgotten, kept = fetched(args.queue .. '.DQ', delay_queue, delayed)
local free, ready = call('LLEN', delay_queue) + forgotten, {}
if free > 0 then
  -- They are in no order. A worker fetches thousands, so finding one is enough to start it. Until
  -- then each read goes on where the last one stopped.
  local first, seen = state.cursor or '0', 0
  local cursor = first
  scan(math.huge, function()
    local page
    cursor, page = unpack(call('HSCAN', delayed, cursor, 'COUNT', 5))
    for at = 1, #page, 2 do
      local options = decode(page[at + 1]).options
      local eta = type(options) == 'table' and tonumber(options.eta)
      if not eta then
        blind_spot = 'the time of a delayed message cannot be read, so it counts as due. Use' ..
          " Dramatiq's JSON encoder."
      end
      if not eta or due(eta / 1000) then ready[#ready + 1] = page[at] end
    end
    seen = seen + #page / 2
    return cursor ~= '0' and seen < MOST_ENTRIES
  end)
  local count = #ready
  scan(count * #kept, function(index)
    local set, id = kept[index % #kept + 1], ready[math.floor(index / #kept) + 1]
    count = count - call('SISMEMBER', set, id)
  end)
  waiting, state.cursor = waiting + math.min(count, free), count > 0 and first or cursor
  if first ~= '0' or cursor ~= '0' then
    due(now + 1)
    blind_spot = 'more messages are delayed than one read looks at, so one that falls due may be' ..
      ' counted late. Keep one worker running.'
  end
  abandoned = abandoned + math.min(count, forgotten)
end
if abandoned > 0 then
  blind_spot = "a dead worker's messages wait, and Dramatiq requeues them only by chance. Raise" ..
    " the broker's maintenance_chance."
end
"""


class DramatiqSettings(FrameworkSettings, frozen=True, kw_only=True):
    key_prefix: Annotated[str, Key("The broker's namespace.")] = "dramatiq"
    heartbeat_timeout: Annotated[
        Duration, Key("The broker's heartbeat_timeout: a worker that is silent for longer is dead.")
    ] = Duration(60)


class Dramatiq(FrameworkTrigger[DramatiqSettings]):
    settings_type = DramatiqSettings
    lua = _LUA
    one_slot_advice = "use a namespace such as {dramatiq}, in the broker and as keyPrefix"

    @property
    def keys(self) -> list[str]:
        queue = f"{self.settings.key_prefix}:{self.settings.queue_name}"
        return [queue + end for end in ("", ".msgs", ".DQ", ".DQ.msgs")]

    @property
    def arguments(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "prefix": settings.key_prefix,
            "queue": settings.queue_name,
            "timeout_s": settings.heartbeat_timeout,
        }
