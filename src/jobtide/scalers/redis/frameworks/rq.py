"""The jobs of an RQ queue."""

from __future__ import annotations

from typing import Annotated

from jobtide.scalers.redis.frameworks.base import FrameworkSettings, FrameworkTrigger
from jobtide.triggers import Key

_LUA = """
local queue, intermediate, scheduled, started, suspended = unpack(KEYS)
paused = lives(suspended)
local expired
expired, held = split(started)
waiting = call('LLEN', queue) + split(scheduled) + expired

scan(held, function(index)
  local rank = expired + index
  local job = call('ZRANGE', started, rank, rank)[1]:match('^[^:]*')
  local worker = call('HGET', args.prefix .. ':job:' .. job, 'worker_name')
  if worker then holder(call('HGET', args.prefix .. ':worker:' .. worker, 'hostname') or worker) end
end)
"""


class RqSettings(FrameworkSettings, frozen=True, kw_only=True):
    key_prefix: Annotated[str, Key("The workers' RQ_KEY_PREFIX.")] = "rq"


class Rq(FrameworkTrigger[RqSettings]):
    settings_type = RqSettings
    lua = _LUA
    names_holders = True
    one_slot_advice = "put a hash tag such as {rq} in RQ_KEY_PREFIX and keyPrefix"

    @property
    def keys(self) -> list[str]:
        name = self.settings.queue_name
        ends = f"queue:{name}", f"queue:{name}:intermediate", f"scheduled:{name}", f"wip:{name}"
        return [f"{self.settings.key_prefix}:{end}" for end in (*ends, "suspended")]

    @property
    def arguments(self) -> dict[str, str]:
        return {"prefix": self.settings.key_prefix}
