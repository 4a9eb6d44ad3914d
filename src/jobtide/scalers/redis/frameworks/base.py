"""What the triggers of task frameworks share. Each gives its keys, and the Lua that counts them."""

from __future__ import annotations

import asyncio
import contextlib
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec

from jobtide.scalers.redis.base import RedisSettings, RedisTrigger, Topology
from jobtide.scalers.redis.connection import Connection
from jobtide.scalers.redis.frameworks.script import Census, whole_script
from jobtide.scalers.redis.resp import Refusal, command
from jobtide.triggers import Activation, Key, Problem, Reading, Target, TriggerError
from jobtide.triggers.settings import EvidenceKind

_NO_SUCH_COMMAND = "ERR unknown command"
# Each version of Redis has its own words for a fault inside a script.
_DENIED = re.compile("NOPERM|ACL failure|user executing the script")
_OTHER_SLOT = re.compile("CROSSSLOT|non local key|same slot")


class FrameworkSettings(RedisSettings, frozen=True, kw_only=True):
    held_key = "scaleOnInFlight"
    evidence: ClassVar[EvidenceKind] = "split"

    queue_name: Annotated[str, Key("The queue, by the name that the framework gives it.")]
    queue_length: Annotated[Target, Key("The tasks that one Job or replica takes.")] = 1
    activation_queue_length: Activation = 0
    scale_on_in_flight: Annotated[
        bool, Key("Count held tasks too. By default, wherever the strategy needs them.")
    ] = True

    @property
    def topology(self) -> Topology:
        if self.sentinel_master:
            return "sentinel"
        return "cluster" if len(self.address or self.host) > 1 else "single"

    @property
    def follows_redirects(self) -> bool:
        """A cluster may be given by one address."""
        return self.topology != "sentinel"

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.topology != "sentinel" and (self.sentinel_username or self.sentinel_password):
            yield Problem("sentinelMaster", "is required with Sentinel's username or password")
        elif self.topology == "cluster" and self.database_index:
            yield Problem(
                "sentinelMaster",
                "is required with several addresses and a databaseIndex, since a cluster has only"
                " database 0",
            )

    def unused(self, given: Set[str]) -> Iterator[str]:
        """`sentinelMaster` is what chooses Sentinel, so it always has an effect."""
        return (key for key in super().unused(given) if key != "sentinelMaster")

    def hosts_advice(self) -> str:
        if self.topology == "single":
            return ""
        return "Also cover the hosts that the cluster or Sentinel names, as with *.DOMAIN"

    def includes_held(self) -> bool:
        return self.scale_on_in_flight


SettingsT = TypeVar("SettingsT", bound=FrameworkSettings)


class FrameworkTrigger(RedisTrigger[SettingsT]):
    lua: ClassVar[str]
    """Sets `waiting` and `held`, with the helpers in `script`."""
    names_holders: ClassVar[bool] = False
    """Whether `lua` calls `holder`."""
    held_lag_s: ClassVar[float] = 0
    """For workers that pop a task first and note it as held afterwards: how long that may take."""
    one_slot_advice: ClassVar[str] = (
        "put a hash tag such as {tasks} in the prefix or the queue name"
    )

    _verb = "EVAL_RO"
    _state = "{}"
    _timer: asyncio.TimerHandle | None = None

    @property
    @abstractmethod
    def keys(self) -> Sequence[str]:
        """The script's KEYS. A write to any of them is a wake-up, and each take must write one."""

    @property
    def arguments(self) -> Mapping[str, Any]:
        """The script's `args`."""
        return {}

    @cached_property
    def key(self) -> str:
        return self.keys[0]

    @property
    def metric(self) -> str:
        return f"{self.context.spec.type}-{self.settings.queue_name}"

    @property
    def min_interval_s(self) -> float:
        rest_s = self.server.pace.rest_s if self._connection else 0
        return max(super().min_interval_s, rest_s)

    @property
    def wakeup(self) -> str:
        return f"{super().wakeup}, and a timer" if self.signals else super().wakeup

    async def start(self) -> None:
        await super().start()
        if self.settings.topology == "cluster":
            # Otherwise the count would be that of whichever server happens to answer.
            reply = await self.ask(command("CLUSTER", "KEYSLOT", "key"))
            if isinstance(reply, Refusal) and reply.code == "ERR":
                raise TriggerError(
                    "names several servers that are not a cluster; give one, or set sentinelMaster"
                    " if they are Sentinels",
                    key="address",
                )

    async def aclose(self) -> None:
        if self._timer:
            self._timer.cancel()
        await super().aclose()

    async def read(self) -> Reading:
        found = await self.census()
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(found.wake_in_ms / 1000, self.wake)
        names = frozenset(name.decode(errors="replace") for name in found.holders)
        return self.settings.reading(
            found.waiting + found.held * self.settings.scale_on_in_flight,
            waiting=found.waiting,
            held=found.held,
            only_waiting_is_free=True,
            held_lag_s=self.held_lag_s,
            taken=found.taken if found.taken >= 0 else None,
            holders=names if self.names_holders and (names or not found.held) else None,
            checkpoint=None if found.waiting else self.unwritten,
            blind_spot=found.blind_spot.decode(errors="replace"),
        )

    async def census(self) -> Census:
        """Override it to add what one script cannot reach."""
        await self.connect()
        async with self.server.pace.turn:
            arguments = msgspec.json.encode(self.arguments).decode()
            reply = await self.evaluate(whole_script(self.lua), self.keys, arguments, self._state)
        if (found := _census_in(reply)) is None:
            raise self._fault(reply)
        self._state = found.state.decode(errors="replace")
        self.server.pace.spend(found.cost_s)
        return found

    async def evaluate(
        self, script: str, keys: Sequence[str], *arguments: str, elsewhere: bool = False
    ) -> Any:
        """A script's reply, which may be a Refusal. `elsewhere` is as for `ask`."""
        words = (script, str(len(keys)), *keys, *arguments)
        reply = await self.ask(command(self._verb, *words), elsewhere=elsewhere)
        if isinstance(reply, Refusal) and reply.startswith(_NO_SUCH_COMMAND):
            # Redis has EVAL_RO from version 7, and only that suits a user who may not write.
            self._verb = "EVAL"
            reply = await self.ask(command(self._verb, *words), elsewhere=elsewhere)
        return reply

    def _on_reply(self, over: Connection, seen: Callable[[Any], None] | None, reply: Any) -> None:
        """This runs in order with invalidations, so none for a newly watched key is missed."""
        found = _census_in(reply)
        if not over.tracker or not (found or isinstance(reply, Refusal)):
            return
        if found and over is self._connection:
            keys = frozenset([*(key.encode() for key in self.keys), *found.watched])
            if keys != set(self._watched):
                self._use(over, tuple(keys))
        for key in self._watched:
            over.tracker.note_reply(key, found.waiting if found else reply)

    def _fault(self, reply: Any) -> TriggerError:
        match reply:
            case [bytes(verb), bytes(words)] if re.fullmatch(b"[A-Z]{1,20}", verb):
                name, text = verb.decode(), words.decode(errors="replace")
            case Refusal():
                name, text = self._verb, reply
            case _:
                return self.refused(self._verb, reply)
        if _DENIED.search(text):
            cause = f"the user's ACL does not allow {name} on this queue's keys"
        elif _OTHER_SLOT.search(text):
            cause = f"a cluster must keep this queue's keys in one slot; {self.one_slot_advice}"
        elif text.startswith(_NO_SUCH_COMMAND) and name == self._verb:
            cause = "the server runs no scripts; if it is Sentinel, set sentinelMaster"
        elif text.startswith("WRONGTYPE"):
            kind = self.context.spec.type
            cause = f"a key does not hold what {kind} keeps there; check queueName and the prefix"
        else:
            return self.refused(name, Refusal(text))
        return TriggerError(cause, setup=True)


def _census_in(reply: Any) -> Census | None:
    with contextlib.suppress(msgspec.ValidationError):
        return msgspec.convert(reply, Census)
    return None
