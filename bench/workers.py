"""Whether workers that misbehave, and counts that mislead, make Jobs multiply or work wait."""

import contextlib
import http.server
import threading
import time
from collections import Counter
from collections.abc import Iterator

from bench.figures import Figure
from bench.stage import Manifest, Subject, staged
from tests.support.applied import Applied
from tests.support.kubelet import Kubelet, Pod
from tests.support.manifests import redis_trigger
from tests.support.waiting import eventually

_MESSAGES = {"slow": 10, "hung": 10, "crashing": 5, "foreign": 1}
_BOOTS_S = {"slow": 100, "foreign": 20, "fixed": 0}
_RUNS_S = {"steady": 2, "cron": 0.5}
_ALL_DAY = {"timezone": "UTC", "start": "0 0 * * *", "end": "59 23 * * *", "desiredReplicas": "1"}


def workers(subject: Subject) -> list[Figure]:
    """Six ScaledJobs side by side for 4 minutes, with workers that are slow, hung or crashing."""
    done: Counter[str] = Counter()
    with (
        staged(subject) as stage,
        stage.redis.client() as redis,
        stage.redis.client(db=1) as foreign,
        _steady_count() as steady,
        Kubelet(stage.kube) as kubelet,
    ):

        def work(pod: Pod) -> None:
            if pod.image in _BOOTS_S and pod.sleep(_BOOTS_S[pod.image]):
                redis.lpop("crashing" if pod.image == "fixed" else pod.image)
            pod.sleep(_RUNS_S.get(pod.image))
            done[pod.image] += 1

        def apply(name: str, trigger: Manifest, **spec: object) -> Applied:
            return Applied(stage.kube, stage.manifest(trigger, name=name, image=name, **spec))

        def at(seconds: float) -> None:
            time.sleep(max(began + seconds - time.monotonic(), 0))

        def jobs(name: str) -> int:
            return len(applied[name].jobs())

        kubelet.worker, kubelet.crashing_images = work, {"crashing"}
        stage.start_operator()
        applied = {}
        for name, count in _MESSAGES.items():
            redis.rpush(name, *range(count))
            trigger = redis_trigger(stage.redis.address, name)
            applied[name] = apply(name, trigger)
        applied["steady"] = apply("steady", steady, maxReplicaCount=5, pollingInterval=1)
        applied["cron"] = apply("cron", {"type": "cron", "metadata": _ALL_DAY})
        began = time.monotonic()
        for number in range(40):
            at(2 + number * 0.4)
            foreign.rpush("foreign", number)
        at(90)
        steady_done, cron_runs = done["steady"], jobs("cron")
        applied["steady"].pause()
        at(130)
        crashing = jobs("crashing")
        applied["crashing"].edit_container(image="fixed")
        eventually(lambda: redis.llen("crashing"), 0, timeout=600)
        fixed_s = time.monotonic() - began - 130
        at(240)
        stuck = stage.kube.condition(applied["hung"].manifest, "Stuck").get("status") == "True"
        polls = 90 // subject.polling_interval_s + 1
        return [
            Figure("Jobs for 10 messages; boots of 100 s", jobs("slow"), floor=10, most=13),
            Figure("Jobs for 10 messages; workers never take", jobs("hung"), floor=10, most=13),
            Figure("Of that ScaledJob, Stuck is True", stuck, least=1),
            Figure("Jobs for 5 messages; a crash loop", crashing, floor=5, most=5),
            Figure("From its fix until all 5 are taken", fixed_s, "s", most=75),
            Figure("Jobs for 1 message; 40 foreign writes", jobs("foreign"), floor=1, most=2),
            Figure("Jobs done in 90 s on a count that stays at 50", steady_done, least=75),
            Figure("Runs of a 0.5 s cron worker in 90 s", cron_runs, floor=polls, most=polls),
        ]


@contextlib.contextmanager
def _steady_count() -> Iterator[Manifest]:
    class Fifty(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"count": 50}')

        def log_message(self, *_: object) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Fifty) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"valueLocation": "count", "targetValue": "1", "includesHeld": "true"}
        url = f"http://127.0.0.1:{server.server_port}/"
        try:
            yield {"type": "metrics-api", "metadata": {"url": url} | settings}
        finally:
            server.shutdown()
