"""Stands in for `ApiClient`: one operator's way to the API server, and what goes wrong on it."""

import asyncio
import bisect
import collections
import math
import re

import msgspec

from jobtide.kube.client import ApiError, Reply
from jobtide.kube.reading import Page, decoded
from tests.fault_simulation.server import Request
from tests.fault_simulation.store import NAMESPACE, matches
from tests.fault_simulation.virtual_time import elapsed, later

FAULTS = ("429", "503", "500 after the write", "lost request", "lost reply", "slow", "late")
# The API server gives up on a request after this long.
_LATEST_S = 60
_API = re.compile(r"^/(api|apis/[^/]+)/[^/]+/")


class Link:
    def __init__(self, store, server, rng, group=None):
        """With a `group`, the stored ScaledJobs are of that group, and the other has none."""
        self._store, self._server, self._rng, self._group = store, server, rng, group
        self.latency = (0.005, 0.005)
        self.lateness = (1, _LATEST_S)
        """When a `late` request is carried out, though its sender has given up."""
        self.fault = lambda request: None
        """Picks one of FAULTS for a request, or None."""
        self.lag_s = collections.defaultdict(lambda: 0.002)
        self.silent_until = collections.defaultdict(float)
        """Watches stay open and deliver nothing."""
        self.frozen_until = 0.0
        """Nothing passes either way, and then all that was held back does."""
        self.closed = False
        self.may_write = lambda: True
        self.requests = []
        self.on_send = lambda request: None
        self.shown = {}
        """When this operator first learnt of each Job, by the Job's name and uid."""
        self.reached = collections.defaultdict(int)
        """For each kind, the revision up to which lists and watches have informed this operator."""
        self.listed_at = []
        self.scaled_jobs_listed_at = []
        self.pods_read_at = []
        self._on_the_way = {}
        self._watches = []

    @property
    def writing(self):
        return any(request.method != "GET" for request in self._on_the_way)

    async def request(self, method, path, body=None, *, query=None, timeout_s=30, **_):
        if self.closed:
            raise ApiError(0, "the process has ended")
        body = msgspec.json.decode(msgspec.json.encode(body))
        request = Request(self, method, *self._target(path), body, dict(query or {}), elapsed())
        if method != "GET" and request.kind != "leases" and not self.may_write():
            raise ApiError(0, "this operator does not hold the Lease")
        self.requests.append(request)
        self.on_send(request)
        fault = self.fault(request)
        there_s, back_s = self._delay_s(), self._delay_s()
        if fault in ("429", "503", "lost request"):
            hangs = fault == "lost request" and self._rng.random() < 0.3
            await asyncio.sleep(timeout_s if hangs else 2 if fault == "429" else there_s)
            raise ApiError(int(fault) if fault.isdigit() else 0, f"API server: {fault}")
        if fault == "slow":
            there_s, back_s = self._rng.uniform(0, 5), self._rng.uniform(0, 5)
        elif fault == "late":
            there_s = self._rng.uniform(*self.lateness)
        answered = asyncio.get_running_loop().create_future()
        there_s += max(self.frozen_until - elapsed(), 0)
        self._on_the_way[request] = later(there_s, self._arrive, request, answered)
        if fault == "late" or there_s > timeout_s:
            await asyncio.sleep(min(there_s / 2, timeout_s))
            raise ApiError(0, "API server: no answer in time")
        answer = await asyncio.shield(answered)
        await asyncio.sleep(max(back_s, self.frozen_until - elapsed()))
        if fault in ("lost reply", "500 after the write"):
            raise ApiError(0 if fault == "lost reply" else 500, f"API server: {fault}")
        if isinstance(answer, ApiError):
            raise answer
        self._note(request, answer)
        return Reply(answer)

    async def watch(self, path, query, *, timeout_s, **_):
        kind, store = self._target(path)[0], self._store
        version, log = int(query["resourceVersion"]), store.log[kind]
        ends_at, gives_up_at = elapsed() + int(query["timeoutSeconds"]), elapsed() + timeout_s
        await asyncio.sleep(self._delay_s())
        if version < store.compacted:
            yield msgspec.json.encode({"type": "ERROR", "object": {"code": 410}})
            return
        place = bisect.bisect_right(log, version, key=lambda change: change.version)
        watch = _Watch(kind)
        self._watches.append(watch)
        store.listeners.append(watch.changed)
        try:
            while not watch.cut:
                held_until = max(self.silent_until[kind], self.frozen_until)
                next_at = log[place].at + self.lag_s[kind] if place < len(log) else math.inf
                if max(next_at, held_until) <= elapsed():
                    change, place = log[place], place + 1
                    self.reached[kind] = change.version
                    if matches(change.metadata, query.get("labelSelector", "")):
                        if kind == "jobs":
                            self._show(change.metadata)
                        yield change.line
                elif elapsed() >= gives_up_at:
                    break
                elif elapsed() >= max(ends_at, held_until):
                    # As the real server does, it sends no bookmark that would tell nothing new.
                    if place == len(log) and store.version > version and log is store.log[kind]:
                        mark = {"metadata": {"resourceVersion": str(store.version)}}
                        yield msgspec.json.encode({"type": "BOOKMARK", "object": mark})
                    return
                else:
                    await watch.sleep(min(max(min(next_at, ends_at), held_until), gives_up_at))
            raise ApiError(0, "API server: the watch broke off")
        finally:
            self._watches.remove(watch)
            store.listeners.remove(watch.changed)

    def cut_watches(self):
        for watch in self._watches:
            watch.cut = True
            watch.changed(watch.kind)

    def close(self, *, drop_writes):
        self.closed = True
        if drop_writes:
            for timer in self._on_the_way.values():
                timer.cancel()
            self._on_the_way.clear()

    def _target(self, path):
        """The kind, the name and the subresource. ScaledObjects are a kind for each group."""
        rest = path.partition(f"/namespaces/{NAMESPACE}/")[2] or _API.sub("", path)
        kind, name, subresource = (*rest.split("/"), "", "")[:3]
        group = path.split("/")[2]
        apart = kind == "scaledobjects" or (
            kind == "scaledjobs" and self._group not in (None, group)
        )
        return f"{kind}.{group}" if apart else kind, name, subresource

    def _delay_s(self):
        return self._rng.uniform(*self.latency)

    def _arrive(self, request, answered):
        del self._on_the_way[request]
        if request.action == "GET scaledjobs":
            self.scaled_jobs_listed_at.append(elapsed())
        if request.action == "GET pods":
            self.pods_read_at.append(elapsed())
        try:
            answered.set_result(self._server.answer(request))
        except ApiError as error:
            answered.set_result(error)

    def _note(self, request, answer):
        if request.action in ("GET jobs", "POST jobs"):
            found = msgspec.json.decode(answer)
            for job in found.get("items", [found]):
                self._show(job["metadata"])
        if "limit" in request.query and request.action.startswith("GET"):
            self.listed_at.append(elapsed())
            self.reached[request.kind] = int(decoded(answer, Page).metadata.version or 0)

    def _show(self, metadata):
        self.shown.setdefault((metadata["name"], metadata["uid"]), elapsed())


class _Watch:
    def __init__(self, kind):
        self.kind, self.cut, self._woken = kind, False, asyncio.Event()

    def changed(self, kind, *_):
        if kind == self.kind:
            self._woken.set()

    async def sleep(self, until):
        self._woken.clear()
        timer = later(until - elapsed() + 1e-6, self._woken.set)
        try:
            await self._woken.wait()
        finally:
            timer.cancel()
