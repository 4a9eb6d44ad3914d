"""The operator as a process: how it starts, says that it is ready, logs and stops."""

import contextlib
import json
import subprocess
import sys

import pytest

from tests.support.manifests import scaled_job
from tests.support.waiting import eventually


@contextlib.contextmanager
def recursion_limit(depth):
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(depth)
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


def test_messages_become_jobs_that_finish_and_are_pruned(kube, kubelet, queue, operator):
    kubelet.worker = lambda pod: queue.pop() and None
    work = kube.apply(scaled_job(queue.trigger(), successfulJobsHistoryLimit=2))
    eventually(lambda: kube.condition(work, "Ready").get("status"), "True")

    queue.push(5)

    eventually(lambda: len(queue), 0)
    eventually(lambda: [job["status"].get("succeeded") for job in kube.list("Job")], [1, 1])
    assert operator.stop() == 0


def test_json_logs_are_one_object_a_line_and_sigterm_is_a_clean_stop(kube, queue, start_operator):
    operator = start_operator("--log-format", "json")
    queue.push()
    kube.apply(scaled_job(queue.trigger()))
    eventually(lambda: "created Jobs" in operator.log)

    assert operator.stop() == 0

    entries = [json.loads(line) for line in operator.log.splitlines()]
    assert {entry["level"] for entry in entries} == {"info"}
    assert entries[-1]["event"].startswith("stopped")
    assert len(kube.list("Job")) == 1


def test_a_template_nested_thousands_deep_stops_no_other_scaled_job(kube, queue, start_operator):
    nested = []
    for _ in range(5000):
        nested = [nested]
    deep = scaled_job(queue.trigger(), name="deep")
    deep["spec"]["jobTargetRef"]["extra"] = nested
    with recursion_limit(20_000):
        kube.create(deep)
    operator = start_operator()
    queue.push()
    kube.apply(scaled_job(queue.trigger()))

    eventually(lambda: len(kube.list("Job")), 1)
    assert operator.running
    with recursion_limit(20_000):
        eventually(lambda: kube.condition(deep, "Ready").get("status"), "False")
        kube.delete(deep)


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--groups", "keda.io"], "--groups: got 'keda.io'; use jobtide.sh or keda.sh"),
        (["--health-probe-bind-address", "8081"], "use HOST:PORT, :PORT, or 0"),
        (["--cert-dir", "absent"], "also set --metrics-secure-bind-address"),
        (["--cert-dir=absent", "--metrics-secure-bind-address=127.0.0.1:0"], "tls.crt and tls.key"),
        (["--external-metrics-bind-address=127.0.0.1:0", "--dry-run"], "leave it out under"),
        (["--external-metrics-service=a.b"], "--external-metrics-service: got 'a.b'"),
        (["--metrics-cert-dir=absent"], "--metrics-cert-dir is for HTTPS"),
        (["--policy", "absent.yaml"], "policy file absent.yaml"),
    ],
)
def test_a_bad_flag_is_named(control_plane, flags, told):
    result = subprocess.run(
        [sys.executable, "-m", "jobtide", "operator", *flags],
        env={"KUBECONFIG": str(control_plane.admin_kubeconfig)},
        capture_output=True,
        text=True,
    )

    assert result.returncode == 2
    assert told in result.stderr
