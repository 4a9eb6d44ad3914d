"""The jobs of an RQ queue."""

from __future__ import annotations

from typing import Annotated

from jobtide.scalers.redis.frameworks.base import FrameworkSettings, FrameworkTrigger
from jobtide.triggers import Key

_LUA = """
local queue, intermediate, scheduled, started, ready, suspended = unpack(KEYS)
local function key(kind, name) return args.prefix .. ':' .. kind .. ':' .. name end
local function member(rank) return call('ZRANGE', started, rank, rank)[1] end
local function job_of(execution) return execution:match('^[^:]*') end

paused = lives(suspended)
waiting = call('LLEN', queue)
local ripe = split(scheduled)
if ripe > 0 and not abandoned(key('scheduler-lock', args.name), 61) then
  waiting = waiting + ripe
end

local expired, running = split(started)
local is_running = {}
local listed = scan(running, function(index)
  local execution = member(expired + index)
  is_running[job_of(execution)] = true
  local worker = call('HGET', key('execution', execution), 'worker_name')
    or call('HGET', key('job', job_of(execution)), 'worker_name')
  if worker then holder(call('HGET', key('worker', worker), 'hostname') or worker) end
end, 2)
held = running

-- A worker's clean-up puts a dead worker's jobs back if they have retries left. It fails the
-- others, for all of which one worker is enough.
local retried, failed = expired + call('ZCARD', ready), 0
scan(expired, function(rank)
  local left = call('HGET', key('job', job_of(member(rank))), 'retries_left')
  if (tonumber(left) or 0) < 1 then retried, failed = retried - 1, 1 end
end, 2)

-- A worker that dies just after its pop leaves the job here. One clean-up notes the time, and
-- another, a minute later, deals with the job.
local popped = listed == running and call('LINDEX', intermediate, 0)
if popped and not is_running[popped] then
  local id = redis.sha1hex(popped)
  if state.popped ~= id then state = {popped = id, at = now} end
  -- No sooner: Redis tracks a key that was read until it is written, which for most jobs is never.
  if due(state.at + args.popped_s) then
    local noted = intermediate .. ':first_seen:' .. popped
    watch(noted)
    if due((tonumber(call('GET', noted)) or 0) + 61) then failed = 1 end
  end
else
  state = {}
end

if retried + failed > 0 and not abandoned(key('clean_registries', args.name), 899) then
  waiting = waiting + retried + failed
end
"""
# A live worker starts a job long before this time has passed since its pop.
_POPPED_S = 10


class RqSettings(FrameworkSettings, frozen=True, kw_only=True):
    key_prefix: Annotated[str, Key("The workers' RQ_KEY_PREFIX.")] = "rq"


class Rq(FrameworkTrigger[RqSettings]):
    settings_type = RqSettings
    lua = _LUA
    names_holders = True
    held_lag_s = 2
    one_slot_advice = "put a hash tag such as {rq} in RQ_KEY_PREFIX and keyPrefix"

    @property
    def keys(self) -> list[str]:
        name = self.settings.queue_name
        ends = f"queue:{name}", f"queue:{name}:intermediate", f"scheduled:{name}", f"wip:{name}"
        return [
            f"{self.settings.key_prefix}:{end}" for end in (*ends, f"ready:{name}", "suspended")
        ]

    @property
    def arguments(self) -> dict[str, str | int]:
        settings = self.settings
        return {"prefix": settings.key_prefix, "name": settings.queue_name, "popped_s": _POPPED_S}
