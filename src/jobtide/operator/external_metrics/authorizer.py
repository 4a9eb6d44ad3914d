"""Authorization: the API server says who may read a metric, and its answers are kept briefly."""

from __future__ import annotations

import asyncio

import msgspec
import structlog

from jobtide.kube.client import ApiClient, ApiError
from jobtide.operator.external_metrics.wire import GROUP, VERSION
from jobtide.operator.reviews import NoVerdict, User, may
from jobtide.runtime.clock import monotonic

log = structlog.get_logger()

_KEPT_S = 10
# An answer in use is renewed this early, in the background, so that no request waits for it.
_RENEWED_AFTER_S = 7
_MOST_ANSWERS = 1024
_TIMEOUT_S = 5


class Authorizer:
    def __init__(self, api: ApiClient) -> None:
        self._api = api
        self._answers: dict[bytes, tuple[bool, float]] = {}
        """Each with the time when it was asked for, oldest first."""
        self._asking: dict[bytes, asyncio.Task[bool | None]] = {}
        self._error = ""

    async def allowed(self, user: User, namespace: str, metric: str) -> bool:
        """Raises NoVerdict.

        An HPA asks for its metric less often than an answer lasts. But the HPA controller may read
        every metric, so one answer about all of them serves all its requests.
        """
        return await self._may_list(user, "", "*") or await self._may_list(user, namespace, metric)

    async def aclose(self) -> None:
        asking = list(self._asking.values())
        for task in asking:
            task.cancel()
        await asyncio.gather(*asking, return_exceptions=True)

    async def _may_list(self, user: User, namespace: str, metric: str) -> bool:
        key = msgspec.json.encode((user, namespace, metric), order="sorted")
        allowed, asked_at = self._answers.get(key, (None, -float("inf")))
        age_s = monotonic() - asked_at
        if age_s >= _RENEWED_AFTER_S and key not in self._asking:
            self._asking[key] = asyncio.create_task(self._ask(key, user, namespace, metric))
        if age_s >= _KEPT_S:
            allowed = await asyncio.shield(self._asking[key])
        if allowed is None:
            raise NoVerdict
        return allowed

    async def _ask(self, key: bytes, user: User, namespace: str, metric: str) -> bool | None:
        listing = {"verb": "list", "group": GROUP, "version": VERSION}
        right = {"resourceAttributes": listing | {"namespace": namespace, "resource": metric}}
        asked_at = monotonic()
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                allowed = await may(self._api, user, right, lane="aggregation")
        except (ApiError, TimeoutError, msgspec.DecodeError) as error:
            cause = str(error) or "no answer in time"
            if cause != self._error:
                log.warning("cannot review a request for an external metric", error=cause)
            self._error = cause
            return None
        finally:
            del self._asking[key]
        self._answers.pop(key, None)
        self._answers[key], self._error = (allowed, asked_at), ""
        if len(self._answers) > _MOST_ANSWERS:
            del self._answers[next(iter(self._answers))]
        return allowed
