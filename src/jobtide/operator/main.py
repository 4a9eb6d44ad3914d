"""Run the operator and its listeners until a signal ends them."""

from __future__ import annotations

import asyncio
import gc
import signal
from asyncio.sslproto import SSLProtocol
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from pathlib import Path

import msgspec
import structlog

from jobtide import __version__
from jobtide.kube.client import ApiClient
from jobtide.manifests.problems import InputError
from jobtide.operator.access import Access
from jobtide.operator.certificate import server_context
from jobtide.operator.garbage import collect_garbage, set_thresholds
from jobtide.operator.process import Operator, Options
from jobtide.operator.reviews import Reviews
from jobtide.operator.routes import routes
from jobtide.operator.server import probes, serving
from jobtide.runtime.tasks import run_all


class Listeners(msgspec.Struct, frozen=True, kw_only=True):
    """Addresses, of which "0" is none, and where those for HTTPS get their certificates."""

    health: str
    metrics: str
    secure_metrics: str
    metrics_cert_dir: Path | None
    external_metrics: str
    cert_dir: Path | None
    service: tuple[str, str]
    """The namespace and name of the Service in front of `external_metrics`."""


def tune_interpreter() -> None:
    # asyncio gives each TLS connection 256 KiB, and a burst opens a hundred. A record is 16 KiB.
    SSLProtocol.max_size = 32 * 1024
    set_thresholds()


def _pushing_metrics(operator: Operator) -> Callable[[], Coroutine[None, None, None]]:
    try:
        from jobtide.operator.otlp.exporter import Exporter

        return Exporter(operator).run
    except ImportError:
        raise InputError(
            "--enable-opentelemetry-metrics needs an extra: pip install 'jobtide[opentelemetry]'"
        ) from None


async def operate(
    api: ApiClient, options: Options, listeners: Listeners, *, opentelemetry: bool = False
) -> None:
    log, running = structlog.get_logger(), Operator(api, options)
    secure = listeners.secure_metrics
    tls = None if secure == "0" else server_context(listeners.metrics_cert_dir)
    access = Access(Reviews(api), open_metrics=tls is None)
    readings = routes(running, dry_run=options.dry_run, access=access)
    parts: list[Operator | ExternalMetrics] = [running]
    ports = [
        serving("--metrics-bind-address", listeners.metrics, readings),
        serving("--metrics-secure-bind-address", secure, readings, tls=tls),
    ]
    if (address := listeners.external_metrics) != "0":
        from jobtide.operator.external_metrics.service import ExternalMetrics

        external = ExternalMetrics(
            api, running.external_metric, listeners.cert_dir, listeners.service
        )
        parts.append(external)
        flag = "--external-metrics-bind-address"
        ports.append(serving(flag, address, external.routes, tls=external.tls))
    work = [part.run for part in parts] + ([_pushing_metrics(running)] if opentelemetry else [])
    health = probes(*(part.waiting_for for part in parts))
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(
            serving("--health-probe-bind-address", listeners.health, health)
        )
        answering = await stack.enter_async_context(AsyncExitStack())
        for port in ports:
            await answering.enter_async_context(port)
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        log.info(
            "started",
            version=__version__,
            groups=",".join(sorted(running.dispatcher.served)),
            namespaces=",".join(options.namespaces) or "all",
            dry_run=options.dry_run,
        )
        task = tasks.create_task(run_all(collect_garbage(), *(run() for run in work)))
        await stop.wait()
        # First, so that the API server takes an HPA's request to a replica that can answer it.
        await answering.aclose()
        task.cancel()
        # Or Python would go through every object several times on its way out.
        gc.freeze()
    log.info("stopped; Jobs go on running")
