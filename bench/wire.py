"""A lean client for timing, which takes as little as it can of the cores that it shares."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import NamedTuple

import aiohttp
import msgspec

from bench.stage import Manifest, Stage

WRITERS = 32
_PATIENCE_S = 300
_MERGE = {"Content-Type": "application/merge-patch+json"}
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


class Count(NamedTuple):
    replicas: int
    at: float


class _Place(msgspec.Struct, rename={"more": "continue"}):
    more: str = ""


class _Page(msgspec.Struct):
    metadata: _Place


Counts = dict[str, list[Count]]


class Wire:
    def __init__(self, stage: Stage, session: aiohttp.ClientSession) -> None:
        self._stage, self._session = stage, session

    async def create(self, path: str, manifests: Iterable[Manifest]) -> float:
        """Store them with up to WRITERS requests in flight, and return how long that took."""
        return await self._write("POST", [(path, each) for each in manifests], {})

    async def patch(self, path: str, changes: Manifest) -> float:
        return await self.patch_all([(path, changes)])

    async def patch_all(self, changes: Iterable[tuple[str, Manifest]]) -> float:
        return await self._write("PATCH", changes, _MERGE)

    async def get(self, path: str) -> float:
        """How long the read took."""
        began = time.monotonic()
        async with self._session.get(path) as reply:
            await reply.read()
        return time.monotonic() - began

    async def text(self, path: str) -> str:
        async with self._session.get(path) as reply:
            return await reply.text()

    async def list(self, kind: str) -> float:
        """How long it takes to fetch them all, in pages as kubectl does, and decode none."""
        path, began, more = self._stage.collection(kind), time.monotonic(), None
        while more != "":
            query = {"limit": 500, "continue": more or ""}
            async with self._session.get(path, params=query) as reply:
                more = msgspec.json.decode(await reply.read(), type=_Page).metadata.more
        return time.monotonic() - began

    def new_jobs(self) -> contextlib.AbstractAsyncContextManager[asyncio.Queue[float]]:
        return self.changes("Job", "ADDED")

    @contextlib.asynccontextmanager
    async def changes(self, kind: str, change: str) -> AsyncIterator[asyncio.Queue[float]]:
        """The time at which a watch shows each change of this type, from now on."""
        shown: asyncio.Queue[float] = asyncio.Queue()
        start = f'{{"type":"{change}"'.encode()

        def note(line: bytes) -> None:
            if line.startswith(start):
                shown.put_nowait(time.monotonic())

        page = json.loads(await self.text(f"{self._stage.collection(kind)}?limit=1"))
        async with self._watching(kind, _METADATA, note, page["metadata"]["resourceVersion"]):
            yield shown

    @contextlib.asynccontextmanager
    async def new_counts(self, shown: Counts) -> AsyncIterator[None]:
        """Adds each change of a Deployment's replicas to its list, as a watch shows it."""
        last: dict[str, int] = {}

        def note(line: bytes) -> None:
            at, found = time.monotonic(), json.loads(line)["object"]
            name, replicas = found["metadata"]["name"], found["spec"]["replicas"]
            if last.get(name, replicas) != replicas:
                shown[name].append(Count(replicas, at))
            last[name] = replicas

        async with self._watching("Deployment", "application/json", note):
            yield

    async def _write(
        self, method: str, writes: Iterable[tuple[str, Manifest]], headers: dict[str, str]
    ) -> float:
        bodies = [(path, json.dumps(manifest).encode()) for path, manifest in writes]
        queue = iter(bodies)

        async def write() -> None:
            for path, body in queue:
                async with self._session.request(method, path, data=body, headers=headers) as reply:
                    await reply.read()

        began = time.monotonic()
        await asyncio.gather(*(write() for _ in bodies[:WRITERS]))
        return time.monotonic() - began

    @contextlib.asynccontextmanager
    async def _watching(
        self, kind: str, accept: str, note: Callable[[bytes], None], since: str = "0"
    ) -> AsyncIterator[None]:
        async def watch(version: str) -> aiohttp.ClientResponse:
            path = f"{self._stage.collection(kind)}?watch=true&resourceVersion={version}"
            return await self._session.get(path, headers={"Accept": accept})

        async def follow(reply: aiohttp.ClientResponse) -> None:
            version = since
            # The server ends a watch that falls behind, as one may in a burst.
            while True:
                last = b""
                async with reply:
                    async for last in reply.content:
                        note(last)
                if last:
                    version = json.loads(last)["object"]["metadata"]["resourceVersion"]
                reply = await watch(version)

        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(follow(await watch(since)))
            yield
            task.cancel()


@contextlib.asynccontextmanager
async def wired(stage: Stage) -> AsyncIterator[Wire]:
    """It speaks as the operator's account, so that the server treats both alike."""
    plane = stage.control_plane
    async with aiohttp.ClientSession(
        plane.url,
        connector=aiohttp.TCPConnector(ssl=plane.authority.client_context()),
        timeout=aiohttp.ClientTimeout(),
        headers={
            "Authorization": f"Bearer {stage.account.token}",
            "Content-Type": "application/json",
        },
        raise_for_status=True,
    ) as session:
        yield Wire(stage, session)


async def nth(shown: asyncio.Queue[float], count: int = 1) -> float:
    """When the last of the next `count` Jobs was shown."""
    async with asyncio.timeout(_PATIENCE_S):
        return [await shown.get() for _ in range(count)][-1]
