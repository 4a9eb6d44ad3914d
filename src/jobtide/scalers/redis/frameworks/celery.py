"""The tasks of a Celery queue whose broker is Redis.

Celery has no key for delayed tasks. One with an ETA lies in the queue like any other, and then
among a worker's unacknowledged messages, which all queues share. So messages have to be read.
"""

from __future__ import annotations

from typing import Annotated

import msgspec

from jobtide.scalers.redis.frameworks.base import FrameworkSettings, FrameworkTrigger
from jobtide.triggers import Key

_SEPARATOR = "\x06\x16"
# Any `priority_steps` are among these. Priority 0 has the list with the queue's own name.
_PRIORITIES = range(1, 10)

_ETA = """
local function seconds_of(text)
  local year, month, day, hour, minute, second, zone =
    text:match('^(%d+)-(%d+)-(%d+)[T ](%d+):(%d+):(%d+%.?%d*)(.*)')
  if not year then return 0 end
  -- Years are counted from March, which puts a leap day last.
  year, month = year - (month + 0 < 3 and 1 or 0), (month + 9) % 12
  local leaps = math.floor(year / 4) - math.floor(year / 100) + math.floor(year / 400)
  local days = year * 365 + leaps + math.floor((153 * month + 2) / 5) + day - 719469
  local sign, hours, minutes = zone:match('^([+-])(%d%d):?(%d*)')
  local ahead = sign and (sign .. 1) * (hours * 60 + (tonumber(minutes) or 0)) or 0
  return ((days * 24 + hour) * 60 + minute - ahead) * 60 + second
end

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
-- rest to be like the emptiest of the three. While nothing in the window waits, it moves on at
-- each read, and returns to the first entry that falls due.
local function survey(name, length, parts, judge)
  local sweep = state[name] or {at = 0}
  if sweep.due_at and due(sweep.due_at) then sweep = {at = sweep.due_index} end
  if sweep.length ~= length then sweep.length, sweep.left = length, length end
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
  waiting = waiting + found.waiting + math.floor(unseen * least.waiting)
  held = held + found.held + math.floor(unseen * least.held)
end
"""

_LISTS = """
local lengths, lists = {}, 0
for at = 3, #KEYS do
  lengths[at] = call('LLEN', KEYS[at])
  lists = lists + (lengths[at] > 0 and 1 or 0)
end
for at, length in pairs(lengths) do
  -- Redis walks to a place deep in a list, so neighbours there are fetched together.
  local page, first = {}, nil
  survey('list' .. at, length, math.max(lists, 1), function(index)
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
local unacked, by_time, routes = KEYS[1], KEYS[2], {}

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
  local exchange, key = unpack(decode('[' .. (text:sub(-1000):match('.*},(.*)') or '')))
  if type(exchange) ~= 'string' or exchange == '' then return key == args.name end
  routes[exchange] = routes[exchange] or routing_patterns(exchange)
  for _, pattern in ipairs(routes[exchange]) do
    if tostring(key):find(pattern) then return true end
  end
end

local blocked = abandoned(args.prefix .. 'unacked_mutex', 300)
survey('unacked', call('ZCARD', by_time), 1, function(rank)
  local tag, taken_at = unpack(call('ZRANGE', by_time, rank, rank, 'WITHSCORES'))
  local text = call('HGET', unacked, tag)
  if not (text and is_ours(text)) then return end
  local eta, free_at = eta_of(text), taken_at + args.timeout
  if eta > now then return nil, eta end
  return free_at <= now and not blocked and 'waiting' or 'held', free_at
end)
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

    @property
    def keys(self) -> list[str]:
        settings = self.settings
        queue, separator = settings.queue_name, settings.separator or _SEPARATOR
        lists = [queue, *(f"{queue}{separator}{priority}" for priority in _PRIORITIES)]
        names = [settings.unacked_key, settings.unacked_index_key, *lists]
        return [settings.key_prefix + name for name in names]

    @property
    def arguments(self) -> dict[str, str | float]:
        return {
            "name": self.settings.queue_name,
            "prefix": self.settings.key_prefix,
            "separator": self.settings.separator or _SEPARATOR,
            "timeout": self.settings.visibility_timeout,
            "estimated": _ESTIMATED,
        }
