"""Search a namespace's events, for what nothing else tells."""

from __future__ import annotations

import asyncio
from collections.abc import Collection

import msgspec

from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import pages
from jobtide.runtime.failures import FailureLog
from jobtide.scaledjob.kube.objects import LONGEST_MESSAGE

# However few match, the server reads every event of the namespace. So one look-up answers all
# who ask meanwhile, and is followed by a rest several times as long as it took.
_REST = 4
_LONGEST_REST_S = 30


class Search(msgspec.Struct, frozen=True):
    selector: str
    reasons: tuple[str, ...] = ()
    """If given, only these count. A selector cannot name several."""


POD_REFUSALS = Search("involvedObject.kind=Job,reason=FailedCreate")
PULLS = Search("involvedObject.kind=Pod,reason=Pulling")
POD_SETUP_FAILURES = Search(
    "involvedObject.kind=Pod,type=Warning,reason!=FailedScheduling,reason!=BackOff",
    (
        "FailedMount",
        "FailedAttachVolume",
        "FailedMapVolume",
        "FailedCreatePodSandBox",
        "FailedCreatePodContainer",
        "FailedPrepareDynamicResources",
        "NetworkNotReady",
    ),
)

_Answer = asyncio.Future[dict[str, str] | ApiError]
_Question = tuple[Collection[str], _Answer]


class _Subject(msgspec.Struct):
    uid: str = ""


class _Event(msgspec.Struct, rename="camel"):
    involved_object: _Subject
    reason: str = ""
    message: str = ""


class Events:
    def __init__(self, api: ApiClient) -> None:
        self._api = api
        self._asked: dict[str, dict[Search, list[_Question]]] = {}
        self._namespaces: asyncio.Queue[str] = asyncio.Queue()
        self._failures = FailureLog("cannot search events", "namespace")

    async def find(self, namespace: str, search: Search, uids: Collection[str]) -> dict[str, str]:
        """The message of each of these objects that has such an event. Raises ApiError."""
        answer: _Answer = asyncio.get_running_loop().create_future()
        if namespace not in self._asked:
            self._namespaces.put_nowait(namespace)
        self._asked.setdefault(namespace, {}).setdefault(search, []).append((uids, answer))
        if isinstance(found := await answer, ApiError):
            raise ApiError(found.status, f"cannot search events for why pods do not start: {found}")
        return {uid: found[uid] for uid in uids if uid in found}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._answer(await self._namespaces.get()))

    async def _answer(self, namespace: str) -> None:
        clock, searches = asyncio.get_running_loop().time, self._asked[namespace]
        while searches:
            search, began = next(iter(searches)), clock()
            asked = searches.pop(search)
            subjects = {uid for uids, _ in asked for uid in uids}
            found: dict[str, str] | ApiError
            try:
                found = await self._look_up(namespace, search, subjects)
                self._failures.worked(namespace)
            except ApiError as error:
                found = error
                self._failures.failed(namespace, error)
            for _, answer in asked:
                if not answer.cancelled():
                    answer.set_result(found)
            await asyncio.sleep(min(_REST * (clock() - began), _LONGEST_REST_S))
        del self._asked[namespace]

    async def _look_up(self, namespace: str, search: Search, uids: set[str]) -> dict[str, str]:
        messages, query = {}, {"fieldSelector": search.selector}
        path = path_of("v1", "events", namespace)
        async for page in pages(self._api, path, _Event, query, lane="search"):
            for event in page.items or ():
                counts = not search.reasons or event.reason in search.reasons
                if counts and (uid := event.involved_object.uid) in uids:
                    message = event.message.removeprefix("Error creating: ")
                    messages[uid] = message[:LONGEST_MESSAGE]
        return messages
