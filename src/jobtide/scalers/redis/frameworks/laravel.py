"""The jobs of a Laravel queue that uses the Redis driver, with Horizon or without."""

from __future__ import annotations

import re
from typing import Annotated

from jobtide.scalers.common.concurrency import gather
from jobtide.scalers.redis.frameworks.base import FrameworkSettings, FrameworkTrigger
from jobtide.scalers.redis.frameworks.script import Census
from jobtide.scalers.redis.resp import Refusal, command
from jobtide.triggers import Key
from jobtide.triggers.settings import Whole

# Those of an application that is still called Laravel, by the age of its config/database.php.
_USUAL_PREFIXES = "laravel-database-", "laravel_database_", ""
_HASH_TAG = re.compile(r"[^{]*\{[^}]+\}")
_NO_KEYS = (
    "no job was found under Laravel's default prefixes. If the application has an APP_NAME or a"
    " REDIS_PREFIX, set keyPrefix."
)
_NO_CACHE = (
    "the cache cannot be read, so a paused queue is counted. Check cacheDatabaseIndex, and allow"
    " +select and +pttl on the cache's keys."
)

# Each pop first moves the delayed jobs that are due, and the reserved ones that have expired.
_LUA = """
for first = 1, #KEYS, 3 do
  local queue, delayed, reserved = unpack(KEYS, first, first + 2)
  local expired, running = split(reserved)
  waiting, held = waiting + call('LLEN', queue) + split(delayed) + expired, held + running
  state.found = state.found or call('EXISTS', queue, delayed, reserved) > 0
end
blind_spot = state.found and '' or args.if_none_found
-- `census` reads these, which has them tracked.
for _, key in ipairs(args.pauses) do watched[#watched + 1] = key end
"""
_TIME_LEFT = """
local refusal = ARGV[1] ~= '' and redis.pcall('SELECT', ARGV[1]).err
if refusal and not refusal:find('cluster mode') then return false end
return redis.call('PTTL', KEYS[1])
"""
_NO_SUCH_KEY = -2


class LaravelSettings(FrameworkSettings, frozen=True, kw_only=True):
    key_prefix: Annotated[
        str,
        Key(
            "The Redis prefix in config/database.php, such as shop-database-. By default, none or"
            " that of an application called Laravel."
        ),
    ] = ""
    connection_name: Annotated[
        str, Key("The connection in config/queue.php, by which a pause names the queue.")
    ] = "redis"
    cache_prefix: Annotated[
        str,
        Key(
            "The prefix in config/cache.php, for pauses. By default, keyPrefix with cache in place"
            " of database."
        ),
    ] = ""
    cache_database_index: Annotated[Whole, Key("The database of the cache, for pauses.")] = 1


class Laravel(FrameworkTrigger[LaravelSettings]):
    settings_type = LaravelSettings
    lua = _LUA

    _needs_braces = False

    @property
    def keys(self) -> list[str]:
        """On a cluster, Laravel 13 puts braces around a name that has none.

        Earlier versions get one slot by a hash tag in the name or in the prefix.
        """
        name = self.settings.queue_name
        names = [f"{{{name}}}" if self._needs_braces else name]
        if _HASH_TAG.match(self.settings.key_prefix):
            names.append(f"{{{name}}}")
        queues = (f"{prefix}queues:{each}" for prefix in self._prefixes for each in names)
        return [queue + end for queue in queues for end in ("", ":delayed", ":reserved")]

    @property
    def arguments(self) -> dict[str, object]:
        advice = "" if self.settings.key_prefix else _NO_KEYS
        return {"pauses": self._pauses, "if_none_found": advice}

    @property
    def _prefixes(self) -> tuple[str, ...]:
        return (self.settings.key_prefix,) if self.settings.key_prefix else _USUAL_PREFIXES

    @property
    def _pauses(self) -> list[str]:
        settings = self.settings
        ends = "queues:paused", f"queue:paused:{settings.connection_name}:{settings.queue_name}"
        caches = (
            prefix + (settings.cache_prefix or re.sub("database(.?)$", r"cache\1", prefix))
            for prefix in self._prefixes
        )
        return [f"{cache}illuminate:{end}" for cache in caches for end in ends]

    async def start(self) -> None:
        await super().start()
        reply = await self.ask(command("EXISTS", *self.keys))
        self._needs_braces = isinstance(reply, Refusal) and reply.code == "CROSSSLOT"

    async def census(self) -> Census:
        """A pause is in the cache, which has a database of its own, or other slots of a cluster."""
        found = await super().census()
        if not found.waiting:
            return found
        index = self.settings.cache_database_index
        database = "" if index == self.settings.database_index else str(index)
        for left_ms in await gather(
            self.evaluate(_TIME_LEFT, [key], database, elsewhere=True) for key in self._pauses
        ):
            if not isinstance(left_ms, int):
                found.blind_spot = _NO_CACHE.encode()
            elif left_ms != _NO_SUCH_KEY:
                found.waiting = 0
                if left_ms >= 0:
                    found.wake_in_ms = min(found.wake_in_ms, left_ms + 1)
        return found
