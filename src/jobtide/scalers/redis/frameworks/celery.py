"""The tasks of a Celery queue whose broker is Redis.

Celery has no key for delayed tasks. One with an ETA lies in the queue like any other, and then
among a worker's unacknowledged messages, which all queues share. So messages have to be read.
"""

from __future__ import annotations

import json
from functools import cached_property
from typing import Annotated

import msgspec

from jobtide.runtime.clock import monotonic
from jobtide.scalers.redis.frameworks.base import FrameworkSettings, FrameworkTrigger
from jobtide.triggers import Key

_SEPARATOR = "\x06\x16"
# Any `priority_steps` are among these. Priority 0 has the list with the queue's own name.
_PRIORITIES = range(1, 10)

_ETA = """
-- Of a message, or of an unacknowledged one: [message, exchange, routing key]. 0 if it has none.
local function eta_of(text)
  if not (text:find('"eta": "', 1, true) or text:find('"eta":"', 1, true)) then return 0 end
  local value = decode(text)
  local message = type(value[1]) == 'table' and value[1] or value
  local eta = type(message.headers) == 'table' and message.headers.eta
  return type(eta) == 'string' and seconds_of(eta) or 0
end
"""

_SURVEY = """
-- Adds up a collection. `judge(index)` gives 'waiting', 'held' or nothing, and the time at which
-- that may change. Of a large one it judges both ends and a window between them, and takes the
-- rest to be like the emptiest of the three; it returns that guess. While nothing in the window
-- waits, it moves on at each read, and returns to the first entry that falls due. It asks for more
-- reads until it has gone round once since `version` changed.
local function survey(name, length, version, parts, judge)
  local sweep = state[name] or {at = 0}
  if sweep.due_at and due(sweep.due_at) then sweep = {at = sweep.due_index} end
  if sweep.version ~= version then sweep.version, sweep.left = version, length end
  local found, least, unseen = {waiting = 0, held = 0}, {waiting = 1, held = 1}, length

  local function window(index_of)
    local counts = {waiting = 0, held = 0}
    local seen = scan(unseen, function(step)
      local kind, at = judge(index_of(step))
      if kind then counts[kind] = counts[kind] + 1 end
      if at and not due(at) and at < (sweep.due_at or math.huge) then
        sweep.due_at, sweep.due_index = at, index_of(step)
      end
    end, 3 * parts)
    for kind, count in pairs(counts) do
      found[kind] = found[kind] + count
      least[kind] = math.min(least[kind], seen > 0 and count / seen or 1)
    end
    unseen = unseen - seen
    return seen, counts.waiting
  end

  local first = window(function(step) return step end)
  window(function(step) return length - 1 - step end)
  local middle = unseen
  local function ahead(step) return first + (sweep.at - first + step) % middle end
  local seen, due_ones = window(ahead)
  if unseen > 0 and due_ones == 0 then
    sweep.at = ahead(seen)
    sweep.left = math.max(sweep.left - seen, 0)
    if found.waiting == 0 and sweep.left > 0 then due(now + 0.25) end
  end
  if unseen > 0 and least.waiting + least.held < 1 then blind_spot = args.estimated end
  state[name] = unseen > 0 and sweep or nil
  local guess = {}
  for kind, share in pairs(least) do guess[kind] = math.floor(unseen * share) end
  waiting, held = waiting + found.waiting + guess.waiting, held + found.held + guess.held
  return guess
end
"""

_LISTS = """
local lengths, lists = {}, 0
for at = 1, #KEYS do
  lengths[at] = call('LLEN', KEYS[at])
  lists = lists + (lengths[at] > 0 and 1 or 0)
end
for at, length in pairs(lengths) do
  -- Redis walks to a place deep in a list, so neighbours there are fetched together.
  local page, first = {}, nil
  survey('list' .. at, length, length, math.max(lists, 1), function(index)
    local size = math.min(index, length - index) > MOST_ENTRIES and 16 or 1
    if not (first and index >= first and index < first + #page) then
      first, page = index, call('LRANGE', KEYS[at], -index - size, -index - 1)
    end
    local eta = eta_of(page[#page - (index - first)])
    return eta <= now and 'waiting' or nil, eta
  end)
end
"""

_UNACKED = """
local unacked, by_time, routes = args.unacked, args.by_time, {}

-- A binding is a routing key, a pattern if the exchange is of the type topic, and a queue.
local function routing_patterns(exchange)
  local patterns, separator = {}, args.separator:gsub('%p', '%%%0')
  local form = '^(.-)' .. separator .. '(.-)' .. separator .. args.name:gsub('%p', '%%%0') .. '$'
  local bindings = call('SRANDMEMBER', args.prefix .. '_kombu.binding.' .. exchange, MOST_ENTRIES)
  for _, binding in ipairs(bindings) do
    local key, topic = binding:match(form)
    if key then
      key = key:gsub('%p', '%%%0')
      if topic ~= '' then key = key:gsub('%%%*', '[^.]+'):gsub('%%#', '.*') end
      patterns[#patterns + 1] = '^' .. key .. '$'
    end
  end
  return patterns
end

local function is_ours(text)
  -- Most have no exchange, and this is far quicker than decoding.
  local _, named_at = text:find('}, "", "', -300, true)
  if named_at then return text:sub(named_at, -2) == args.name_as_json end
  local exchange, key = unpack(decode('[' .. (text:sub(-1000):match('^.*},( ?["n].*,.*)') or '')))
  if type(exchange) ~= 'string' or exchange == '' then return key == args.name end
  routes[exchange] = routes[exchange] or routing_patterns(exchange)
  for _, pattern in ipairs(routes[exchange]) do
    if tostring(key):find(pattern) then return true end
  end
end

-- A task that has been found is kept track of by its tag, so that others cannot bury it.
local blocked = abandoned(args.prefix .. 'unacked_mutex', 300)
local missed, ours, room = state.ours or {}, {}, MOST_ENTRIES / 4
local function judge(tag, taken_at)
  if room > 0 and #tag <= 64 then ours[tag], room = true, room - 1 end
  missed[tag] = nil
  local free_at = taken_at + args.timeout
  return due(free_at) and not blocked and 'waiting' or 'held', free_at
end

local page, first = {}, 0
local guess = survey('unacked', call('ZCARD', by_time), args.written_at, 1, function(rank)
  if not page[2 * (rank - first) + 1] then
    first = rank - rank % 50
    page = call('ZRANGE', by_time, first, first + 49, 'WITHSCORES')
  end
  local tag, taken_at = unpack(page, 2 * (rank - first) + 1, 2 * (rank - first) + 2)
  local text = call('HGET', unacked, tag)
  if not (text and is_ours(text)) then return end
  local eta = eta_of(text)
  if eta > now then return nil, eta end
  return judge(tag, taken_at)
end)

local buried = {waiting = 0, held = 0}
for tag in pairs(missed) do
  local taken_at = call('HEXISTS', unacked, tag) == 1 and call('ZSCORE', by_time, tag)
  local kind = taken_at and judge(tag, taken_at)
  if kind then buried[kind] = buried[kind] + 1 end
end
waiting = waiting + math.max(buried.waiting - guess.waiting, 0)
held, state.ours = held + math.max(buried.held - guess.held, 0), ours

-- Every queue's takes write this key, so it wakes only a trigger that they may concern.
if next(ours) or held > 0 or args.just_written then watch(by_time) end
"""

_ESTIMATED = (
    "the count is an estimate, since one read cannot look at every message and some are not due or"
    " belong to other queues. Keep tasks with a distant ETA in a queue of their own."
)


class CelerySettings(FrameworkSettings, frozen=True, kw_only=True):
    acks_late: Annotated[
        bool, Key("Whether tasks use `acks_late`. Only then does the count include running ones.")
    ] = False
    visibility_timeout: Annotated[
        float, msgspec.Meta(gt=0), Key("The transport option `visibility_timeout`, in seconds.")
    ] = 3600
    key_prefix: Annotated[str, Key("The transport option `global_keyprefix`.")] = ""
    separator: Annotated[str, Key("The transport option `sep`, if it is set.")] = ""
    unacked_key: Annotated[str, Key("The transport option `unacked_key`.")] = "unacked"
    unacked_index_key: Annotated[str, Key("The transport option `unacked_index_key`.")] = (
        "unacked_index"
    )

    def includes_held(self) -> bool:
        return self.acks_late and self.scale_on_in_flight


class Celery(FrameworkTrigger[CelerySettings]):
    settings_type = CelerySettings
    lua = _ETA + _SURVEY + _LISTS + _UNACKED
    held_lag_s = 2
    one_slot_advice = "put a hash tag such as {celery} in global_keyprefix and keyPrefix"

    async def start(self) -> None:
        await super().start()
        self._written_at = monotonic()

    def changed(self, key: bytes) -> None:
        """A worker pops a message before it notes it as unacknowledged."""
        if key in self.written_by_takes:
            self._written_at = monotonic()
        super().changed(key)

    @property
    def keys(self) -> list[str]:
        settings = self.settings
        queue = settings.key_prefix + settings.queue_name
        separator = settings.separator or _SEPARATOR
        return [queue, *(f"{queue}{separator}{priority}" for priority in _PRIORITIES)]

    @cached_property
    def written_by_takes(self) -> frozenset[bytes]:
        return frozenset(key.encode() for key in self.keys)

    @property
    def arguments(self) -> dict[str, str | float]:
        settings = self.settings
        return {
            "name": settings.queue_name,
            "name_as_json": json.dumps(settings.queue_name),
            "prefix": settings.key_prefix,
            "separator": settings.separator or _SEPARATOR,
            "unacked": settings.key_prefix + settings.unacked_key,
            "by_time": settings.key_prefix + settings.unacked_index_key,
            "timeout": settings.visibility_timeout,
            "written_at": str(self._written_at),
            "just_written": monotonic() < self._written_at + self.held_lag_s,
            "estimated": _ESTIMATED,
        }
