"""A long-running worker for a Redis stream. It labels its pod as busy while it has a task."""

import json
import os
import signal
import ssl
import time
import urllib.error
import urllib.request
from pathlib import Path

import redis

ACCOUNT = Path(os.environ.get("ACCOUNT_DIR", "/var/run/secrets/kubernetes.io/serviceaccount"))
STREAM, GROUP, CONSUMER = os.environ["STREAM"], "workers", "any"
RETRY_AFTER_MS = int(os.environ["RETRY_AFTER_SECONDS"]) * 1000

queue = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
stopping = False


def handle(task):
    """Your work goes here."""
    print("started", task["name"], flush=True)
    time.sleep(float(task["seconds"]))
    print("finished", task["name"], flush=True)


def own_pod(method, body=None):
    """Makes a request for this pod, and returns its metadata."""
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    namespace = (ACCOUNT / "namespace").read_text()
    url = f"https://{server}/api/v1/namespaces/{namespace}/pods/{os.environ['POD_NAME']}"
    # The token rotates, so it is read each time.
    headers = {
        "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
        "Content-Type": "application/merge-patch+json",
    }
    request = urllib.request.Request(
        url, body and json.dumps(body).encode(), headers, method=method
    )
    tls = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
    # Python 3.13 would refuse the CA certificates of some clusters.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with urllib.request.urlopen(request, timeout=30, context=tls) as reply:
        return json.load(reply)["metadata"]


def mark_busy():
    """False if the pod is about to go, or has changed since it was read."""
    pod = own_pod("GET")
    if "jobtide.sh/draining" in pod["labels"] or "deletionTimestamp" in pod:
        return False
    # With the version, this patch fails if jobtide's label came first, and the other way round.
    patch = {"resourceVersion": pod["resourceVersion"], "labels": {"jobtide.sh/busy": "true"}}
    try:
        own_pod("PATCH", {"metadata": patch})
    except urllib.error.HTTPError as error:
        if error.code == 409:
            return False
        raise
    return True


def mark_idle():
    own_pod("PATCH", {"metadata": {"labels": {"jobtide.sh/busy": None}}})


def has_work():
    """Looks, and takes nothing. Entries that are done have been deleted."""
    length, held = queue.pipeline().xlen(STREAM).xpending(STREAM, GROUP).execute()
    return length > held["pending"] or bool(abandoned())


def abandoned():
    """The id of an entry whose worker has died, in a list that may be empty."""
    entries = queue.xpending_range(STREAM, GROUP, "-", "+", 1, idle=RETRY_AFTER_MS)
    return [entry["message_id"] for entry in entries]


def take():
    """One entry, in a list that is empty if another worker was quicker."""
    if ids := abandoned():
        return queue.xclaim(STREAM, GROUP, CONSUMER, RETRY_AFTER_MS, ids)
    streams = queue.xreadgroup(GROUP, CONSUMER, {STREAM: ">"}, count=1)
    return streams[0][1] if streams else []


def work():
    mark_idle()  # The label outlives a container that crashed.
    while not stopping:
        if not (has_work() and mark_busy()):
            time.sleep(1)
            continue
        try:
            for entry, task in take():
                handle(task)
                queue.pipeline().xack(STREAM, GROUP, entry).xdel(STREAM, entry).execute()
        finally:
            mark_idle()


def stop(*_):
    """Rollouts and evictions ignore the label, so the task in hand is finished first."""
    global stopping
    stopping = True


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, stop)
    try:
        queue.xgroup_create(STREAM, GROUP, id="0", mkstream=True)
    except redis.ResponseError as error:
        if "BUSYGROUP" not in str(error):
            raise
    work()
