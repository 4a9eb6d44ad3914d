"""The operator runs as a pod, and its Jobs are real containers that drain a real Redis."""

import base64
import json

import pytest
import urllib3

from jobtide.triggers.catalog import trigger_types
from tests.e2e.workers import items, until_listed, workers
from tests.support.cli import jobtide
from tests.support.kube_client import ApiError
from tests.support.manifests import scaled_job
from tests.support.operator_rights import may
from tests.support.process import Server, free_port, http_get
from tests.support.programs import program
from tests.support.waiting import consistently, eventually

pytestmark = pytest.mark.timeout(900)


def live_pods(kube):
    pods = kube.list("Pod", fieldSelector="status.phase!=Succeeded,status.phase!=Failed")
    return sorted(pod["metadata"]["name"] for pod in pods)


def counts(kube):
    status = kube.get("ScaledJob", "work").get("status", {})
    return {key: status.get(key) for key in ("backlog", "running", "terminating")}


@pytest.mark.parametrize(
    ("rollout", "signalled"),
    [
        pytest.param("immediate", True, id="an immediate rollout waits for workers that finish"),
        pytest.param("gradual", False, id="a gradual rollout signals nobody"),
    ],
)
def test_every_message_is_done_once_although_the_image_changes_half_way(
    control_plane, release, kube, redis_server, redis, rollout, signalled
):
    early, held = ["early-1", "early-2", "early-3", "early-4"], ["held-1", "held-2"]
    late = [f"late-{number}" for number in range(6)]
    spec = {"maxReplicaCount": 2, "rollout": {"strategy": rollout}}
    redis.rpush("work", *early, *held, *late)
    kube.apply(workers(redis_server, 1, **spec))
    until_listed(redis, "taken", early + held)
    eventually(lambda: counts(kube), {"backlog": 6, "running": 2, "terminating": 0})
    busy = live_pods(kube)

    kube.apply(workers(redis_server, 2, **spec))
    eventually(lambda: kube.condition("ScaledJob", "Ready", name="work")["observedGeneration"], 2)
    if signalled:
        until_listed(redis, "signalled", held)
        eventually(lambda: counts(kube), {"backlog": 6, "running": 0, "terminating": 2})
    consistently(lambda: live_pods(kube), busy, seconds=5)
    redis.set("release", 1)

    done = [f"{name}@1" for name in early + held] + [f"{name}@2" for name in late]
    until_listed(redis, "done", done)
    eventually(lambda: counts(kube), {"backlog": 0, "running": 0, "terminating": 0})
    assert items(redis, "done") == sorted(done)
    assert items(redis, "signalled") == (held if signalled else [])
    asked = control_plane.audit.requests
    creates = asked(release.user, verb="create", resource="jobs", namespace=kube.namespace)
    assert sum(request.code == 201 and not request.dry_run for request in creates) == len(done)


def test_a_job_outlives_an_eviction_an_upgrade_and_an_uninstall(release, kube, redis_server, redis):
    def evict(pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        release.kube.request("POST", release.kube.path("Pod", pod, "eviction"), eviction)

    redis.rpush("work", "held-1")
    kube.apply(workers(redis_server))
    until_listed(redis, "taken", ["held-1"])

    leader = release.leader()
    (standby,) = set(release.pods()) - {leader}
    eventually(
        lambda: release.kube.get("PodDisruptionBudget", "jobtide")["status"]["disruptionsAllowed"]
    )
    evict(leader)
    with pytest.raises(ApiError, match="disruption budget"):
        evict(standby)
    eventually(lambda: release.leader() not in ("", leader))
    redis.rpush("work", "after-eviction")
    until_listed(redis, "done", ["after-eviction@1"])

    before = set(release.pods())
    release.upgrade(policy={"timeoutSeconds": 10})
    eventually(lambda: before & set(release.pods()), set())
    redis.rpush("work", "after-upgrade")
    until_listed(redis, "done", ["after-eviction@1", "after-upgrade@1"])

    release.uninstall()
    redis.set("release", 1)
    until_listed(redis, "done", ["after-eviction@1", "after-upgrade@1", "held-1@1"])
    eventually(lambda: [job["status"].get("succeeded") for job in kube.list("Job")], [1, 1, 1])
    assert items(redis, "signalled") == []


def test_the_viewer_roles_let_explain_and_top_reach_the_operators_pod(
    control_plane, release, kube, redis_server
):
    viewer = control_plane.service_account(kube.namespace, "viewer")
    for place, kind, role in (
        (kube, "ClusterRole", "jobtide-viewer"),
        (release.kube, "Role", "jobtide-live-viewer"),
    ):
        place.create(
            {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "RoleBinding",
                "metadata": {"name": "viewer"},
                "roleRef": {"kind": kind, "name": role},
                "subjects": [{"kind": "User", "name": viewer.user}],
            }
        )
    eventually(lambda: may(kube, viewer.user, "get", "pods/portforward", namespace="jobtide"))
    kube.apply(workers(redis_server))
    eventually(lambda: kube.condition("ScaledJob", "Ready", name="work").get("status"), "True")
    for command in (["explain", "work"], ["top"]):
        shown = json.loads(jobtide(*command, "--kubeconfig", viewer, "-o", "json").stdout)
        assert ([item["source"] for item in shown["items"]], shown["notes"]) == (["operator"], [])


def test_kubectl_port_forward_leads_to_the_readings(
    control_plane, release, kube, redis_server, tmp_path
):
    kube.apply(workers(redis_server))
    eventually(lambda: kube.condition("ScaledJob", "Ready", name="work").get("status"), "True")
    url = f"http://localhost:{(port := free_port())}"
    command = [program("kubectl"), f"--kubeconfig={control_plane.admin_kubeconfig}", "-n=jobtide"]
    command += ["port-forward", release.leader(), f"{port}:8080"]
    with Server(command, log=tmp_path / "log", ready=lambda: http_get(f"{url}/metrics")):
        shown = jobtide("top", "-n", kube.namespace, "--operator-url", url, "-o", "json")
    assert [item["source"] for item in json.loads(shown.stdout)["items"]] == ["operator"]


def test_no_trigger_reads_either_replica(release, kube):
    eventually(release.leader)
    addresses = [pod["status"]["podIP"] for pod in release.kube.list("Pod")]
    urls = ["http://127.0.0.1:8080", *(f"https://{address}:8443" for address in addresses)]
    for number, url in enumerate(urls):
        metadata = {"url": f"{url}/v1/scaledjobs", "valueLocation": "items.#", "targetValue": "1"}
        trigger = {"type": "metrics-api", "metadata": metadata | {"unsafeSsl": "true"}}
        kube.apply(scaled_job(trigger, name=f"reader-{number}"))

    def causes():
        said = [kube.condition(each, "Ready").get("message", "") for each in kube.list("ScaledJob")]
        return [sum(cause in each for each in said) for cause in ("own ports", "HTTP 403")]

    eventually(causes, [2, 1])


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_only_the_service_monitors_token_reads_the_metrics(control_plane, release):
    names = {"kind": "ServiceMonitor", "plural": "servicemonitors"}
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": anything}
    group = "monitoring.coreos.com"
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"servicemonitors.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
    }
    control_plane.install_crds([crd])
    release.upgrade(serviceMonitor={"enabled": True})
    [endpoint] = release.kube.get("ServiceMonitor", "jobtide")["spec"]["endpoints"]
    secret = endpoint["authorization"]["credentials"]
    data = eventually(lambda: release.kube.get("Secret", secret["name"]).get("data"))
    bearer = {"Authorization": f"Bearer {base64.b64decode(data[secret['key']]).decode()}"}

    eventually(lambda: len(release.pods()), 2)
    with urllib3.PoolManager(cert_reqs="CERT_NONE", retries=False) as pool:
        for pod in release.kube.list("Pod"):
            url = f"https://{pod['status']['podIP']}:8443"
            assert b"jobtide_leader" in pool.request("GET", f"{url}/metrics", headers=bearer).data
            assert pool.request("GET", f"{url}/v1/scaledjobs", headers=bearer).status == 403
            assert pool.request("GET", f"{url}/metrics").status == 401
            with pytest.raises(urllib3.exceptions.NewConnectionError):
                pool.request("GET", f"http://{pod['status']['podIP']}:8080/metrics")


def test_the_image_is_not_root_and_has_time_zones_and_every_trigger(release):
    script = """
import ctypes, importlib, os, zoneinfo
from jobtide.triggers.catalog import load, trigger_types
for name in trigger_types():
    for library in load(name).libraries:
        importlib.import_module(library)
ctypes.CDLL("libgssapi_krb5.so.2")
print(os.getuid(), zoneinfo.ZoneInfo("Asia/Kathmandu"), *trigger_types())
"""
    printed = release.run("python", "-c", script)
    assert printed.split() == ["65532", "Asia/Kathmandu", *trigger_types()]
