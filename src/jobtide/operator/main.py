"""Run the operator and its listeners until a signal ends them."""

from __future__ import annotations

import asyncio
import gc
import signal
from asyncio.sslproto import SSLProtocol
from pathlib import Path

import structlog

from jobtide import __version__
from jobtide.kube.client import ApiClient
from jobtide.operator.access import Access
from jobtide.operator.certificate import server_context
from jobtide.operator.process import Operator, Options
from jobtide.operator.reviews import Reviews
from jobtide.operator.routes import routes
from jobtide.operator.server import probes, serving


def tune_interpreter() -> None:

    # asyncio gives each TLS connection 256 KiB, and a burst opens a hundred. A record is 16 KiB.
    SSLProtocol.max_size = 32 * 1024
    # A large fleet's polls in flight would pass for survivors, and set off one full collection
    # after another. Garbage still waits for no more allocations than by default.
    gc.set_threshold(25_000, 0, 0)


async def operate(
    api: ApiClient, options: Options, cert_dir: Path | None, health: str, metrics: str, secure: str
) -> None:

    log, running = structlog.get_logger(), Operator(api, options)
    tls = None if secure == "0" else server_context(cert_dir)
    access = Access(Reviews(api), open_metrics=tls is None)
    readings = routes(running, dry_run=options.dry_run, access=access)
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with (
        serving("--health-probe-bind-address", health, probes(running)),
        serving("--metrics-bind-address", metrics, readings),
        serving("--metrics-secure-bind-address", secure, readings, tls=tls),
        asyncio.TaskGroup() as tasks,
    ):
        log.info(
            "started",
            version=__version__,
            groups=",".join(sorted(running.dispatcher.served)),
            namespaces=",".join(options.namespaces) or "all",
            dry_run=options.dry_run,
        )
        task = tasks.create_task(running.run())
        await stop.wait()
        task.cancel()
    log.info("stopped; Jobs go on running")
