"""What one tenant's large replies cost another."""

import json
import time
from pathlib import Path

from bench.figures import Figure
from bench.stage import Manifest, Subject, memory_mib, staged
from tests.support.bad_servers import BadServer, malformed

_SECONDS = 20


def replies(subject: Subject) -> list[Figure]:
    """A small count, polled each second beside a tenant whose triggers read large pages."""
    lines = (f'jobs{{queue="q{n}",state="waiting",zone="europe-west"}} 0\n' for n in range(90_000))
    rows = [{"id": n, "state": "done", "name": f"row-{n}"} for n in range(210_000)]
    document = json.dumps({"rows": rows, "n": 0})
    crowds = [
        (10, "".join(lines), "prometheus", 'jobs{queue="q89999"}'),
        (30, document, "json", "n"),
        (30, document, "json", 'rows.#(state=="new")#|#'),
    ]
    figures = []
    for triggers, page, format, location in crowds:
        with (
            staged(subject, controllers=()) as stage,
            _serving(page) as large,
            _serving('{"n": 0}') as small,
        ):
            operator = stage.start_operator()
            stage.apply(_trigger(small, "json", "n"), pollingInterval=1)
            before_mib = memory_mib(operator)
            tenant = stage.control_plane.admin.create_namespace("tenant")
            for n in range(triggers):
                trigger = _trigger(large, format, location)
                tenant.create(stage.manifest(trigger, name=f"large-{n}", pollingInterval=1))
            reads_s = []
            for _ in range(_SECONDS):
                time.sleep(1)
                latency = operator.metric("keda_scaler_metrics_latency_seconds", namespace="work")
                reads_s.append(latency or 0)
            failed, own_failed = (
                operator.metric("keda_scaler_detail_errors_total", namespace=namespace) or 0
                for namespace in ("work", "tenant")
            )
            grown_mib = _peak_mib(operator.process.pid) - before_mib
        crowd = f"{triggers} on {len(page) / 1e6:.0f} MB for {location}"
        figures += [
            Figure(f"The neighbour's failed reads, beside {crowd}", failed, most=0),
            Figure("… its slowest read", 1000 * max(reads_s), "ms", most=1500),
            Figure("… the tenant's own failed reads", own_failed),
            Figure("… the operator grew by", grown_mib, "MiB", most=200),
        ]
    return figures


def _serving(page: str) -> BadServer:
    head = f"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {len(page)}\r\n\r\n"
    return malformed((head + page).encode())


def _trigger(server: BadServer, format: str, location: str) -> Manifest:
    metadata = {"url": server.url, "format": format, "valueLocation": location}
    return {"type": "metrics-api", "metadata": metadata | {"targetValue": "1", "includesHeld": "1"}}


def _peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
