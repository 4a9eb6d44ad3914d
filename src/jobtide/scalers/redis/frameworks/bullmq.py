"""The jobs of a BullMQ queue."""

from __future__ import annotations

from typing import Annotated

from jobtide.scalers.redis.frameworks.base import FrameworkSettings, FrameworkTrigger
from jobtide.triggers import Key
from jobtide.triggers.settings import Whole

_COUNT = """
local wait, prioritized, delayed, active, meta, limiter = unpack(KEYS)
local settings = call('HMGET', meta, 'paused', 'concurrency', 'max')
paused = settings[1]
waiting = call('LLEN', wait) + call('ZCARD', prioritized) + split(delayed, 4096000)

held = call('LLEN', active)
scan(held, function(index)
  local job = args.prefix .. call('LINDEX', active, -1 - index)
  if lives(job .. ':lock') then
    holder(call('HGET', job, 'pb'))
  else
    waiting, held = waiting + 1, held - 1
  end
end)

local concurrency, rate = tonumber(settings[2]), tonumber(settings[3]) or args.rate
if concurrency then waiting = math.min(waiting, math.max(concurrency - held, 0)) end
if rate > 0 and waiting > 0 then
  local used = lives(limiter) and tonumber(call('GET', limiter)) or 0
  waiting = math.min(waiting, math.max(rate - used, 0))
end
"""
# Each take adds the event `active`. Takes are unknown for a read that may have missed an event.
_TAKES = """
local events = args.prefix .. 'events'
local function event_after(id)
  local time, number = id:match('(%d+)-(%d+)')
  return call('XRANGE', events, time .. '-' .. (number + 1), '+', 'COUNT', 1)[1]
end

local last = (call('XREVRANGE', events, '+', '-', 'COUNT', 1)[1] or {'0-0'})[1]
local at, takes = state.last or last, state.takes or 0
if at == last or at == '0-0' or call('XRANGE', events, at, at)[1] then
  scan(MOST_ENTRIES, function()
    local event = at ~= last and event_after(at)
    if not event then return false end
    at, takes = event[1], takes + (event[2][2] == 'active' and 1 or 0)
  end)
end
state, taken = {last = last, takes = takes}, at == last and takes or nil
"""


class BullMqSettings(FrameworkSettings, frozen=True, kw_only=True):
    evidence = "counter"

    key_prefix: Annotated[str, Key("The queue's option `prefix`.")] = "bull"
    limiter_max: Annotated[
        Whole, Key("The workers' option `limiter.max`. A global rate limit needs no key.")
    ] = 0


class BullMq(FrameworkTrigger[BullMqSettings]):
    settings_type = BullMqSettings
    lua = _COUNT + _TAKES
    names_holders = True

    @property
    def keys(self) -> list[str]:
        ends = "wait", "prioritized", "delayed", "active", "meta", "limiter"
        return [self._prefix + end for end in ends]

    @property
    def arguments(self) -> dict[str, str | int]:
        return {"prefix": self._prefix, "rate": self.settings.limiter_max}

    @property
    def _prefix(self) -> str:
        return f"{self.settings.key_prefix}:{self.settings.queue_name}:"
