"""The Lua around each framework's own, and what the whole answers.

A script sees all of a queue's keys at one moment, so a task that moves between them counts once.
It also leaves the tasks on the server: one can be larger than a reply may be.
"""

from __future__ import annotations

import msgspec

MOST_ENTRIES = 1000
"""Of one scan."""
MOST_BYTES = 4 * 2**20
"""A scan stops at the entry that takes it past this."""

# Redis tracks the keys that a script reads for the client that runs it. The limits on names keep
# the reply below what a connection accepts.
_BEFORE = (
    f"local MOST_ENTRIES, MOST_BYTES = {MOST_ENTRIES}, {MOST_BYTES}"
    + """
local args, state = cjson.decode(ARGV[1]), cjson.decode(ARGV[2])
local waiting, held, paused, taken, blind_spot = 0, 0, false, nil, ''
local now, soonest, calls, bytes, failure = 0, math.huge, 0, 0, nil
local holders, watched, is_holder = {}, {}, {}

local function size(value)
  if type(value) == 'string' then return #value end
  local total = 0
  if type(value) == 'table' then
    for _, item in ipairs(value) do total = total + size(item) end
  end
  return total
end

local function call(name, ...)
  local reply = redis.pcall(name, ...)
  if type(reply) == 'table' and reply.err then
    failure = {name, reply.err}
    error(name)
  end
  calls, bytes = calls + 1, bytes + size(reply)
  return reply
end

-- Whether a time in seconds has come. If it has not, the trigger wakes when it does.
local function due(at)
  if at > now then soonest = math.min(soonest, at) end
  return at <= now
end

-- Whether a key exists. If it expires, the trigger wakes then.
local function lives(key)
  local left = call('PTTL', key)
  if left >= 0 then due(now + (left + 1) / 1000) end
  return left ~= -2
end

-- Whether a lock that is held briefly, or renewed often, has been left by a process that died.
-- `lasts` is the seconds for which it is set. The trigger wakes when such a lock ends.
local function abandoned(key, lasts)
  local left = call('TTL', key)
  return left >= 0 and left < lasts - 5 and lives(key)
end

-- How many members of a sorted set are due, and how many are not. `unit` is the score of a second.
local function split(key, unit)
  local edge = string.format('%.17g', now * (unit or 1))
  local first = call('ZCOUNT', key, '-inf', edge)
  local later = call('ZCARD', key) - first
  if later > 0 then
    due(tonumber(call('ZRANGE', key, first, first, 'WITHSCORES')[2]) / (unit or 1))
  end
  return first, later
end

-- Calls visit(0), visit(1) and so on below `length`, until a limit is reached or it returns false.
-- Returns how many it visited. `parts` scans together stay within the limits of one.
local function scan(length, visit, parts)
  local most = math.min(length, math.ceil(MOST_ENTRIES / (parts or 1)))
  local index, last_byte = 0, bytes + MOST_BYTES / (parts or 1)
  while index < most and bytes < last_byte and visit(index) ~= false do index = index + 1 end
  return index
end

-- A table, which is empty if the text is not a JSON object or array.
local function decode(text)
  calls = calls + #text / 300 -- It takes as long as so many commands.
  local ok, value = pcall(cjson.decode, text)
  return ok and type(value) == 'table' and value or {}
end

-- The seconds of a time such as 2026-03-01T12:00:00.5+01:00, or nil. With no zone it is in UTC.
local function seconds_of(text)
  local year, month, day, hour, minute, second, zone =
    text:match('^(%d+)-(%d+)-(%d+)[T ](%d+):(%d+):(%d+%.?%d*)(.*)')
  if not year then return nil end
  -- Years are counted from March, which puts a leap day last.
  year, month = year - (month + 0 < 3 and 1 or 0), (month + 9) % 12
  local leaps = math.floor(year / 4) - math.floor(year / 100) + math.floor(year / 400)
  local days = year * 365 + leaps + math.floor((153 * month + 2) / 5) + day - 719469
  local sign, hours, minutes = zone:match('([+-])(%d%d):?(%d*)$')
  local ahead = sign and (sign .. 1) * (hours * 60 + (tonumber(minutes) or 0)) or 0
  return ((days * 24 + hour) * 60 + minute - ahead) * 60 + second
end

local function holder(name)
  if type(name) == 'string' and not is_holder[name] and #holders < 2 * MOST_ENTRIES then
    is_holder[name], holders[#holders + 1] = true, name:sub(1, 300)
  end
end

-- Wakes the trigger when a key that is not among KEYS is written to.
local function watch(key)
  if #key <= 300 and #watched < MOST_ENTRIES then
    call('EXISTS', key)
    watched[#watched + 1] = key
  end
end

local ok, fault = pcall(function()
local time = call('TIME')
now = time[1] + time[2] / 1e6
call('EXISTS', unpack(KEYS))
"""
)
_AFTER = """
end)
if not ok then return failure or error(fault) end
return {
  paused and 0 or math.ceil(waiting), math.ceil(held), taken or -1, holders, watched,
  math.ceil(math.min(soonest - now, 86400) * 1000), blind_spot, cjson.encode(state), calls, bytes
}
"""


def whole_script(body: str) -> str:
    return _BEFORE + body + _AFTER


class Census(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """What a script found."""

    waiting: int
    held: int
    taken: int
    """Negative if unknown."""
    holders: list[bytes]
    watched: list[bytes]
    wake_in_ms: int
    blind_spot: bytes
    state: bytes
    calls: int
    size: int

    @property
    def cost_s(self) -> float:
        """About how long the server worked. Its clock stands still during a script."""
        return 5e-5 + self.calls * 3e-6 + self.size * 3e-9
