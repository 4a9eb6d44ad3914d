"""Ask the API server whose a token is, and what its owner may do."""

from __future__ import annotations

import asyncio
import hashlib
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import msgspec
import structlog

from jobtide.kube.client import ApiClient, ApiError, Lane, path_of

T = TypeVar("T")
Right = Mapping[str, Mapping[str, str]]
"""A SubjectAccessReview's `resourceAttributes` or `nonResourceAttributes`, under that key."""

log = structlog.get_logger()

# A right that is taken away lasts this much longer, and a new one takes this long to count.
_ALLOWED_S, _DENIED_S = 60, 10
_MOST_ANSWERS = 1024
# Tokens wait in line, so made-up ones cost the API server five requests a second at most.
_GAP_S = 0.2
# One address holds only a few places in a line, so that others soon get their turn.
_MOST_WAITING = 4
_TIMEOUT_S = 10


class TooMany(Exception):
    """This caller already has several tokens waiting for their turn."""


class NoVerdict(Exception):
    """The API server did not say. The log has the cause, which is not for strangers."""


class _Answer(NamedTuple):
    allowed: tuple[bool, ...] | None
    until: float


class User(msgspec.Struct):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, list[str]] = {}


class _Identity(msgspec.Struct):
    authenticated: bool = False
    user: User = msgspec.field(default_factory=User)


class _Verdict(msgspec.Struct):
    allowed: bool = False


class _Review(msgspec.Struct):
    status: msgspec.Raw


class _Line:
    def __init__(self) -> None:
        self.turn, self.next_at = asyncio.Lock(), 0.0
        self.waiting: Counter[str] = Counter()


class Reviews:
    def __init__(self, api: ApiClient, clock: Callable[[], float] = time.monotonic) -> None:
        self._api, self._clock = api, clock
        self._answers: dict[bytes, _Answer] = {}
        """By a digest, so that no token is kept. The one that was used longest ago comes first."""
        # Apart, so that no number of strangers keeps out a scraper that was let in before.
        self._known, self._new = _Line(), _Line()
        self._error = ""

    async def allowed(
        self, token: str, rights: Sequence[Right], *, peer: str
    ) -> tuple[bool, ...] | None:
        """Whether the token has each right, or None if it is not valid."""
        key = hashlib.sha256(ascii((token, rights)).encode()).digest()
        if answer := self._fresh(key):
            return answer.allowed
        known = key in self._answers and any(self._answers[key].allowed or ())
        line = self._known if known else self._new
        if line.waiting[peer] >= _MOST_WAITING:
            raise TooMany
        line.waiting[peer] += 1
        try:
            async with asyncio.timeout(_TIMEOUT_S), line.turn:
                if not (answer := self._fresh(key)):
                    await asyncio.sleep(line.next_at - self._clock())
                    line.next_at = self._clock() + _GAP_S
                    answer = await self._review(key, token, rights)
                return answer.allowed
        except (ApiError, TimeoutError, msgspec.DecodeError) as error:
            cause = str(error) or "no answer in time"
            if cause != self._error:
                self._error = cause
                log.warning("cannot review a caller's token", error=cause)
            raise NoVerdict from None
        finally:
            line.waiting -= Counter([peer])

    def _fresh(self, key: bytes) -> _Answer | None:
        if not (answer := self._answers.pop(key, None)):
            return None
        self._answers[key] = answer
        return answer if self._clock() < answer.until else None

    async def _review(self, key: bytes, token: str, rights: Sequence[Right]) -> _Answer:
        who = await _create(self._api, "authentication", "TokenReview", {"token": token}, _Identity)
        allowed = None
        if who.authenticated:
            allowed = tuple([await may(self._api, who.user, right) for right in rights])
        lasts_s = _ALLOWED_S if any(allowed or ()) else _DENIED_S
        self._answers[key] = answer = _Answer(allowed, self._clock() + lasts_s)
        if len(self._answers) > _MOST_ANSWERS:
            del self._answers[next(iter(self._answers))]
        self._error = ""
        return answer


async def may(api: ApiClient, user: User, right: Right, *, lane: Lane = "review") -> bool:
    """Raises ApiError or msgspec.DecodeError."""
    who = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
    spec = {**who, **right}
    return (
        await _create(api, "authorization", "SubjectAccessReview", spec, _Verdict, lane)
    ).allowed


async def _create(
    api: ApiClient, group: str, kind: str, spec: object, shape: type[T], lane: Lane = "review"
) -> T:
    api_version = f"{group}.k8s.io/v1"
    path = path_of(api_version, f"{kind.lower()}s")
    body = {"apiVersion": api_version, "kind": kind, "spec": spec}
    reply = await api.request("POST", path, body, lane=lane)
    return msgspec.json.decode(msgspec.json.decode(reply.body, type=_Review).status, type=shape)
