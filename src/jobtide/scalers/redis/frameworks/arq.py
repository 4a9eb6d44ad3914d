"""The jobs of an arq queue."""

from __future__ import annotations

from jobtide.scalers.redis.frameworks.base import FrameworkSettings, FrameworkTrigger

# A job stays in the queue while it runs, and a take writes only the key that marks it. Workers take
# the oldest first, so the held jobs and the next to be taken are at the front.
_LUA = """
local queue, MOST_NEXT = KEYS[1], 20
local ready = split(queue, 1000)
local seen = scan(ready, function(index)
  local mark = 'arq:in-progress:' .. call('ZRANGE', queue, index, index)[1]
  local running = lives(mark)
  if running then held = held + 1 end
  if running or index - held < MOST_NEXT then watch(mark) end
end)
waiting = ready - held
if seen < ready and held == seen then
  blind_spot = 'more jobs run than one read looks at, so the rest count as waiting. Spread them' ..
    ' over several queues.'
end
"""


class Arq(FrameworkTrigger[FrameworkSettings]):
    settings_type = FrameworkSettings
    lua = _LUA
    one_slot_advice = "arq does not, so it needs a single server or Sentinel"

    @property
    def keys(self) -> list[str]:
        return [self.settings.queue_name]
