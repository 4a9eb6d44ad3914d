"""The jobs of a Resque queue."""

from __future__ import annotations

from typing import Annotated, Any

from jobtide.scalers.redis.frameworks.base import FrameworkSettings, FrameworkTrigger
from jobtide.triggers import Key
from jobtide.triggers.settings import Duration

_LUA = """
local queue, workers, pause, pruning = unpack(KEYS)
paused = (call('GET', pause) or ''):lower():match('^%s*true%s*$')
waiting = call('LLEN', queue)

-- An ID is host:pid:queues, and the queues may be patterns.
local function may_serve(id)
  local names = id:match('^[^:]*:[^:]*:(.*)') or '*'
  return names:find('[*?{[]') or (',' .. names .. ','):find(',' .. args.queue .. ',', 1, true)
end

local sample, ids, abandoned, served = call('SRANDMEMBER', workers, 10 * MOST_ENTRIES), {}, 0, false
calls = calls + #sample  -- Each costs about as much as a call.
for _, id in ipairs(sample) do
  if may_serve(id) then ids[#ids + 1] = id end
end
local seen = scan(#ids, function(index)
  local id = ids[index + 1]
  local key = args.prefix .. ':worker:' .. id
  watch(key)
  local busy = decode(call('GET', key) or '').queue == args.queue
  local beat = seconds_of(call('HGET', workers .. ':heartbeat', id) or '')
  if beat and due(beat + args.prune_s + 1) then
    abandoned = abandoned + (busy and 1 or 0)
  else
    served, held = true, held + (busy and 1 or 0)
    if busy then holder(id) end
  end
end)
local all = call('SCARD', workers)
if seen < #ids or #sample < all then
  held = math.max(held * #ids * all / (math.max(seen, 1) * #sample), 1)
  blind_spot = 'Resque has more workers than one read looks at, so held jobs are estimated.' ..
    ' Give this queue a namespace of its own.'
end

-- A worker fails the jobs of all dead ones, but only as it starts and only if it gets the lock.
-- One that already runs never does, and would be kept for nothing.
if abandoned > 0 and not served and not lives(pruning) then waiting = math.max(waiting, 1) end
"""


class ResqueSettings(FrameworkSettings, frozen=True, kw_only=True):
    key_prefix: Annotated[str, Key("Resque's namespace, without the colon.")] = "resque"
    prune_interval: Annotated[
        Duration, Key("Resque.prune_interval: a worker with no heartbeat for this long is dead.")
    ] = Duration(300)


class Resque(FrameworkTrigger[ResqueSettings]):
    settings_type = ResqueSettings
    lua = _LUA
    names_holders = True
    held_lag_s = 2
    one_slot_advice = "use a namespace such as {resque}, in Resque and as keyPrefix"

    @property
    def keys(self) -> list[str]:
        queue = f"queue:{self.settings.queue_name}"
        ends = queue, "workers", "pause-all-workers", "pruning_dead_workers_in_progress"
        return [f"{self.settings.key_prefix}:{end}" for end in ends]

    @property
    def arguments(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "prefix": settings.key_prefix,
            "queue": settings.queue_name,
            "prune_s": settings.prune_interval,
        }
