"""Search a namespace's events, for what nothing else tells."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Collection

import msgspec

from jobtide.kube.api import Api, ApiError, path_of
from jobtide.kube.objects import LONGEST_MESSAGE
from jobtide.kube.pages import Page

_PAGE = 500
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

_Question = tuple[Collection[str], asyncio.Future[dict[str, str]]]


class _Subject(msgspec.Struct):
    uid: str = ""


class _Event(msgspec.Struct, rename="camel"):
    involved_object: _Subject
    reason: str = ""
    message: str = ""


class Events:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._asked: dict[str, dict[Search, list[_Question]]] = {}
        self._namespaces: asyncio.Queue[str] = asyncio.Queue()

    async def find(self, namespace: str, search: Search, uids: Collection[str]) -> dict[str, str]:
        """The message of each of these objects that has such an event, if events can be read."""
        answer: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()
        if namespace not in self._asked:
            self._namespaces.put_nowait(namespace)
        self._asked.setdefault(namespace, {}).setdefault(search, []).append((uids, answer))
        return await answer

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._answer(await self._namespaces.get()))

    async def _answer(self, namespace: str) -> None:
        clock, searches = asyncio.get_running_loop().time, self._asked[namespace]
        while searches:
            search, began = next(iter(searches)), clock()
            asked = searches.pop(search)
            found = await self._look_up(namespace, search, {u for uids, _ in asked for u in uids})
            for uids, answer in asked:
                if not answer.cancelled():
                    answer.set_result({uid: found[uid] for uid in uids if uid in found})
            await asyncio.sleep(min(_REST * (clock() - began), _LONGEST_REST_S))
        del self._asked[namespace]

    async def _look_up(self, namespace: str, search: Search, uids: set[str]) -> dict[str, str]:
        messages, query = {}, {"fieldSelector": search.selector, "limit": str(_PAGE)}
        with contextlib.suppress(ApiError, msgspec.DecodeError):
            path = path_of("v1", "events", namespace)
            while query.get("continue") != "":
                reply = await self._api.request("GET", path, query=query, lane="search")
                page = msgspec.json.decode(reply.body, type=Page[_Event])
                for event in page.items or ():
                    counts = not search.reasons or event.reason in search.reasons
                    if counts and (uid := event.involved_object.uid) in uids:
                        message = event.message.removeprefix("Error creating: ")
                        messages[uid] = message[:LONGEST_MESSAGE]
                query["continue"] = page.metadata.more
        return messages
