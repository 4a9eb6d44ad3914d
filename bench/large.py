"""A very large fleet: how soon it is back at work, and what it costs."""

import asyncio
import random
import re
import signal
import statistics
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path

import aiohttp

from bench.cost import IDLE_S, watch
from bench.figures import Figure
from bench.kinds import Kind, ScaledJobs, ScaledObjects, names_of, push
from bench.stage import POLL_S, Stage, Subject, memory_mib, staged
from bench.wire import Wire, nth, wired
from tests.support.waiting import eventually

_WORKERS_EACH = 5
_SAMPLED = 20
_PUSHES = 31
_PATIENCE_S = 1200
# More than the refreshes of `lastActiveTime`, and far less than an operator that is catching up.
_QUIET_WRITES_EACH_S = 0.005


def large(subject: Subject) -> list[Figure]:
    """10,000 ScaledJobs that poll one Redis every 5 s, with one pending Job each and then five."""
    return asyncio.run(_measure(subject, ScaledJobs))


def large_objects(subject: Subject) -> list[Figure]:
    """The same with ScaledObjects and their pods. It is measured only if it is named."""
    return asyncio.run(_measure(subject, ScaledObjects))


async def _measure(subject: Subject, kind: type[Kind]) -> list[Figure]:
    with staged(replace(subject, bare_pods=True), controllers=()) as stage:
        async with wired(stage) as wire:
            return await _Run(stage, wire, kind(stage, wire)).figures()


class _Run:
    def __init__(self, stage: Stage, wire: Wire, kind: Kind) -> None:
        self._stage, self._wire, self._kind = stage, wire, kind
        self._names = names_of(stage.subject.large_size)
        self._chance = random.Random(1)
        self._messages = 0
        self._operator = stage.start_operator("--leader-elect")
        self._lease = f"{stage.collection('Lease', 'default')}/operator.jobtide.sh"

    async def figures(self) -> list[Figure]:
        stage, kind, size = self._stage, self._kind, len(self._names)
        idle = watch(stage, self._operator, IDLE_S)
        await kind.create(self._names, 1)
        await self._fill(size)
        list_s = await self._bare_list()
        scrape_s, lines, waits = await self._scrape()
        restart_s = await self._restart()
        takeover_s = await self._take_over()

        push(stage, self._names, _WORKERS_EACH - 1)
        await self._fill(size * (_WORKERS_EACH - 1))
        cost = watch(stage, self._operator, stage.subject.window_s)
        pushes, writes = await self._push_and_write_in_turn()
        peak_mib, after_mib = await self._relist()
        longer_list_s = await self._bare_list()
        longer_restart_s = await self._restart()

        polls = size * (stage.subject.window_s // POLL_S - 1)
        median, bare = statistics.median(pushes), statistics.median(writes)
        restart = f"A restart, until {_SAMPLED} new messages are answered"
        messages = self._messages
        return [
            Figure(restart, restart_s, "s", list_s, most=2.5, relative=True),
            Figure("… with five workers each", longer_restart_s, "s", longer_list_s, relative=True),
            Figure(
                "A take-over after a clean stop", takeover_s, "s", list_s, most=1, relative=True
            ),
            Figure(
                f"One scrape, of {lines:,} lines", scrape_s, "s", list_s, most=0.4, relative=True
            ),
            Figure("… the slowest answer to a push meanwhile", max(waits), "ms", bare, most=100),
            Figure("Memory, with five workers each", cost.memory_mib, "MiB", idle.memory_mib, 300),
            Figure("… the peak of a relist", peak_mib, "MiB", cost.memory_mib, most=400),
            Figure("… after it", after_mib, "MiB", cost.memory_mib),
            Figure("CPU, of one core", cost.cpu_percent, "%", idle.cpu_percent, most=25),
            Figure(f"Redis commands in {stage.subject.window_s} s", cost.commands, least=polls),
            Figure("From a push to its answer, median", median, "ms", bare, most=3, relative=True),
            Figure("… slowest", max(pushes), "ms", max(writes)),
            Figure("Workers", kind.workers(), least=messages, most=messages),
            Figure(f"{kind.kind}s that are Ready", stage.ready(kind.kind), least=size),
        ]

    async def _fill(self, more: int) -> None:
        """Until every message has a worker, and each of those a pod."""
        self._messages += more
        await self._settle()
        eventually(self._kind.workers, self._messages, timeout=_PATIENCE_S, interval=5)
        await self._kind.write_pods()
        await self._settle()

    async def _settle(self) -> None:
        """Until the operator has almost stopped writing, dry runs included."""
        writes = r'apiserver_request_total\{.*verb="(?:POST|PATCH|PUT)".*'
        count, most = 0.0, max(_QUIET_WRITES_EACH_S * len(self._names), 3) * POLL_S
        async with asyncio.timeout(_PATIENCE_S):
            while abs(count - (count := await self._server_count(writes))) > most:
                await asyncio.sleep(POLL_S)

    async def _server_count(self, series: str) -> float:
        found = re.findall(rf"^{series} (\S+)$", await self._wire.text("/metrics"), re.MULTILINE)
        return sum(map(float, found))

    async def _bare_list(self) -> float:
        kinds = f"{self._kind.kind}.{self._stage.subject.group}", self._kind.scaled
        times = [sum([await self._wire.list(kind) for kind in kinds]) for _ in range(3)]
        return statistics.median(times)

    async def _scrape(self) -> tuple[float, int, list[float]]:
        """As Prometheus asks. One is timed alone, and messages are pushed during the next ones."""

        async def scrape() -> int:
            async with session.get(f"{self._operator.metrics_url}/metrics") as reply:
                return sum([chunk.count(b"\n") async for chunk in reply.content.iter_any()])

        async def scrape_on() -> None:
            while True:
                await scrape()

        async with aiohttp.ClientSession(raise_for_status=True) as session:
            began = time.monotonic()
            lines = await scrape()
            took_s, waits = time.monotonic() - began, []
            async with self._answers() as shown, asyncio.TaskGroup() as tasks:
                scraping = tasks.create_task(scrape_on())
                for _ in range(_PUSHES):
                    await asyncio.sleep(self._chance.uniform(0.05, 0.15))
                    waits.append(await self._push_one(shown))
                scraping.cancel()
        return took_s, lines, waits

    async def _restart(self) -> float:
        """From the start of the process, with messages that came while there was none."""
        self._operator.stop()
        async with self._answers() as shown:
            self._push(_SAMPLED)
            began = time.monotonic()
            self._operator = await asyncio.to_thread(self._stage.start_operator, "--leader-elect")
            took_s = await nth(shown, _SAMPLED) - began
        await asyncio.sleep(2 * POLL_S)
        return took_s

    async def _take_over(self) -> float:
        """From the signal. The messages come once the old leader can no longer answer them."""
        leader, self._operator = self._operator, self._stage.start_operator("--leader-elect")
        await asyncio.sleep(2 * POLL_S)
        holder = self._holder()
        async with self._answers() as shown:
            began = time.monotonic()
            leader.signal(signal.SIGTERM)
            eventually(lambda: self._holder() != holder, interval=0.05)
            self._push(_SAMPLED)
            took_s = await nth(shown, _SAMPLED) - began
        await asyncio.sleep(2 * POLL_S)
        return took_s

    def _holder(self) -> str:
        return self._stage.kube.request("GET", self._lease)["spec"].get("holderIdentity")

    async def _push_and_write_in_turn(self) -> tuple[list[float], list[float]]:
        pushes, writes = [], []
        async with self._answers() as shown:
            await self._kind.bare_write(_PUSHES)
            for number in range(_PUSHES):
                await asyncio.sleep(self._chance.uniform(0.1, 0.6))
                writes.append(1000 * await self._kind.bare_write(number))
                await asyncio.sleep(self._chance.uniform(0.1, 0.6))
                pushes.append(await self._push_one(shown))
        return pushes, writes

    async def _relist(self) -> tuple[float, float]:
        """A restart of the API server ends every watch. Linux keeps the peak of the memory."""
        process, server = Path(f"/proc/{self._operator.process.pid}"), self._stage.control_plane
        (process / "clear_refs").write_text("5")
        logged = len(self._operator.log)
        server.api_server.kill()
        server.api_server.start()

        def watches_again() -> bool:
            log = self._operator.log[logged:]
            failed = set(re.findall(r"cannot watch.* path=(\S+)", log))
            return "/api/v1/pods" in failed and log.count("watching again") >= len(failed)

        eventually(watches_again, timeout=_PATIENCE_S, interval=1)
        await asyncio.sleep(2 * POLL_S)
        peak_kib = re.findall(r"VmHWM:\s+(\d+)", (process / "status").read_text())
        return int(peak_kib[0]) / 1024, memory_mib(self._operator)

    def _answers(self) -> AbstractAsyncContextManager[asyncio.Queue[float]]:
        return self._wire.changes(self._kind.scaled, self._kind.answer)

    def _push(self, count: int) -> None:
        push(self._stage, self._chance.sample(self._names, count))
        self._messages += count

    async def _push_one(self, shown: asyncio.Queue[float]) -> float:
        """How many milliseconds it takes until the answer is stored."""
        name = self._chance.choice(self._names)
        with self._stage.redis.client() as redis:
            redis.ping()
            began = time.monotonic()
            redis.rpush(name, "message")
        self._messages += 1
        return 1000 * (await nth(shown) - began)
