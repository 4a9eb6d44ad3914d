"""JobPools on the real control plane."""

import contextlib
import random
import signal
import threading
import time
from collections import Counter

import pytest

from jobtide.api.crds import crds
from jobtide.api.groups import POOL_LABEL
from jobtide.api.jobpool import parse_job_pool
from tests.integration.test_validate_server import found, run
from tests.support.applied import Applied
from tests.support.audit import WRITES
from tests.support.control_plane import ControlPlane
from tests.support.kube_client import ApiError, Unreachable
from tests.support.kubectl import kubectl
from tests.support.manifests import scaled_job
from tests.support.operator import Operator
from tests.support.operator_rights import operator_account
from tests.support.pools import job_pool, joining_by_annotation
from tests.support.redis_queue import RedisQueue
from tests.support.waiting import consistently, eventually

WEIGHTS = {"small": 1, "keda": 1, "large": 2}


@pytest.fixture
def pool(control_plane, namespace):
    """Of 8, and named like the test's namespace, which is all that it allows."""
    manifest = job_pool(8, [namespace], name=namespace)
    control_plane.admin.create(manifest)
    yield manifest
    control_plane.admin.delete(manifest)


@pytest.fixture
def queues(redis_server):
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(RedisQueue(redis_server)) for name in WEIGHTS}


def join(kube, pool, queue, name):
    """The member `keda` is in that group, with KEDA's strategy and its 30 s between polls."""
    joins = {"name": pool["metadata"]["name"], "weight": WEIGHTS[name]}
    how = {"group": "keda.sh", "metadata": joining_by_annotation(**joins)}
    settings = how if name == "keda" else {"pool": joins}
    return Applied(kube, scaled_job(queue.trigger(), name=name, **settings))


def member_of(job_name):
    return job_name.partition("-")[0]


@contextlib.contextmanager
def unfinished_jobs(kube):
    """Yields how many Jobs were unfinished after each change, in the server's own order."""
    counts, live = [], set()

    def follow():
        with contextlib.suppress(Unreachable):
            for change, job in watch:
                ends = {c["type"] for c in job["status"].get("conditions", ())}
                over = change == "DELETED" or ends & {"Complete", "Failed"}
                (live.discard if over else live.add)(job["metadata"]["uid"])
                counts.append(len(live))

    with kube.watch("Job", resourceVersion="0") as watch:
        threading.Thread(target=follow, daemon=True).start()
        yield counts


@pytest.mark.parametrize(
    "end", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)], ids=repr
)
def test_three_deep_queues_share_a_pool_by_weight_and_keep_to_it_across_a_failover(
    control_plane, kube, queues, kubelet, pool, start_operator, end
):
    rng, served = random.Random(1), []

    def worker(pod):
        queues[member_of(pod.job)].pop()
        pod.sleep(rng.uniform(0.2, 1.2))
        served.append(member_of(pod.job))

    kubelet.worker = worker
    leader = start_operator("--leader-elect")
    standby = start_operator("--leader-elect")
    with unfinished_jobs(kube) as counts:
        began = time.monotonic()
        for name, queue in queues.items():
            queue.push(1000)
            join(kube, pool, queue, name)
        eventually(lambda: len(served) >= 40, timeout=120)
        leader.signal(end)
        eventually(lambda: len(served) >= 120 and "created Jobs" in standby.log, timeout=120)

    # The first to be applied may have had the empty pool to itself.
    tally = Counter(served[8:])
    shares = {name: 100 * count / tally.total() for name, count in tally.items()}
    print("shares", shares, "of", tally.total(), "messages; most Jobs", max(counts))
    assert shares == pytest.approx({"small": 25, "keda": 25, "large": 50}, abs=8)
    assert max(counts) == 8
    writes = control_plane.audit.requests(leader.user, verb=WRITES)
    written = sum(write.resource == "jobpools/status" for write in writes)
    assert 0 < written <= (time.monotonic() - began) / 2 + 3
    assert kubelet.peak <= 8


def test_one_alone_gets_all_and_kubectl_shows_each_members_share(
    control_plane, kube, kubelet, pool, queues, operator
):
    def printed():
        lines = kubectl(control_plane, "get", "jobpools", kube.namespace).splitlines()
        return [" ".join(line.split()[1:-1]).replace(kube.namespace, "ns") for line in lines]

    queues["small"].push(50)
    small, large = (join(kube, pool, queues[name], name) for name in ("small", "large"))
    eventually(lambda: len(kubelet.running()), 8)
    assert {pod.manifest["metadata"]["labels"][POOL_LABEL] for pod in kubelet.pods()} == {
        kube.namespace
    }
    eventually(printed, ["MAX USED WAITING READY SHARES", "8 8 1 True ns/small 8/8"])

    queues["large"].push(50)
    large.wait_for("WaitingForCapacity")
    assert "small" not in str([large.status, large.events()])
    kube.patch(pool, {"spec": {"maxJobs": 6}})
    eventually(lambda: printed()[1], "6 8 2 True ns/large 0/4, ns/small 8/2")
    assert (len(small.jobs()), kubelet.signalled) == (8, [])

    for pod in kubelet.running()[:6]:
        queues["small"].pop()
        kubelet.finish(pod)
    eventually(lambda: printed()[1], "6 6 2 True ns/large 4/4, ns/small 2/2")
    assert kube.get(pool)["status"]["members"][0] == {
        "group": "jobtide.sh",
        "namespace": kube.namespace,
        "name": "large",
        "weight": 2,
        "used": 4,
        "share": 4,
        "waiting": True,
    }

    operator.kill()
    since = control_plane.audit.mark()
    operator.start()
    consistently(lambda: len(kubelet.live()), 6, seconds=3)
    assert (
        control_plane.audit.requests(operator.user, since=since, verb=WRITES, dry_run=False) == []
    )


def test_a_pool_that_is_missing_or_closed_or_only_partly_seen_creates_nothing(
    control_plane, kube, other, queue, operator
):
    pool = job_pool(2, [], name=kube.namespace)
    queue.push(5)
    work = join(kube, pool, queue, "small")
    work.wait_for("Limited", saying="there is no JobPool")
    control_plane.admin.create(pool)
    work.wait_for("Limited", saying="does not allow the namespace")
    # Another operator may serve the second namespace, and neither could count the other's Jobs.
    for allowed in (["*"], [], [kube.namespace, other.namespace]):
        kube.patch(pool, {"spec": {"allowedNamespaces": allowed}})
        work.wait_for("Limited", saying="serves only some" if allowed else "does not allow")
    eventually(lambda: kube.condition(pool, "Ready").get("reason"), "OtherNamespaces")
    kube.patch(pool, {"spec": {"allowedNamespaces": ["a, b"]}})
    eventually(lambda: "spec.allowedNamespaces[0]" in kube.condition(pool, "Ready")["message"])
    assert "a, b" not in work.wait_for("Limited", saying="not valid")["message"]
    assert work.jobs() == []

    kube.patch(pool, {"spec": {"allowedNamespaces": [kube.namespace]}})
    eventually(lambda: len(work.jobs()), 2)
    kube.delete(pool)
    work.wait_for("Limited", saying="there is no JobPool")
    assert len(work.jobs()) == 2


def test_a_pool_spans_namespaces_and_ignores_labels_from_those_it_does_not_allow(
    control_plane, kube, other, pool, queues, start_operator
):
    queues["small"].push(50)
    queues["large"].push(50)
    labelled = {"labels": {POOL_LABEL: kube.namespace}}
    outsider = Applied(
        other, scaled_job(queues["large"].trigger(), maxReplicaCount=3, metadata=labelled)
    )
    start_operator(namespace=f"{kube.namespace},{other.namespace}")
    eventually(lambda: len(outsider.jobs()), 3)
    small = join(kube, pool, queues["small"], "small")
    eventually(lambda: len(small.jobs()), 8)

    large = join(other, pool, queues["large"], "large")
    large.wait_for("Limited", saying="does not allow the namespace")
    kube.patch(
        pool, {"spec": {"maxJobs": 13, "allowedNamespaces": [kube.namespace, other.namespace]}}
    )
    eventually(lambda: kube.get(pool).get("status", {}).get("used"), 13)
    assert [len(each.jobs()) for each in (outsider, small, large)] == [3, 8, 2]


@pytest.mark.parametrize(
    ("rights", "flags", "words"),
    [
        ({"rbac": {"clusterAuthentications": False}}, [], "cannot watch JobPools"),
        ({}, ["--groups=keda.sh"], "does not serve jobtide.sh"),
    ],
)
def test_an_operator_that_cannot_serve_pools_says_so_and_serves_the_rest(
    control_plane, kube, pool, queue, start_operator, rights, flags, words
):
    values = {"watchNamespaces": [kube.namespace], "groups": ["jobtide.sh", "keda.sh"]} | rights
    account = operator_account(control_plane, kube.namespace, **values)
    if rights:
        # The fixture's account has the same name, and the chart's default rights.
        kube.delete("ClusterRoleBinding", f"jobtide-{kube.namespace}")
    queue.push(2)
    member = join(kube, pool, queue, "keda")
    plain = Applied(kube, scaled_job(queue.trigger(), group="keda.sh"))
    start_operator(*flags or ["--groups=keda.sh,jobtide.sh"], kubeconfig=account)
    member.wait_for("Limited", saying=words)
    eventually(lambda: (len(plain.jobs()), len(member.jobs())), (2, 0))


def test_an_upgrade_without_the_crd_disturbs_only_members(tmp_path, queue):
    *others, pools = crds(["jobtide.sh"])
    with ControlPlane(tmp_path, crds=others, controllers=()) as control_plane:
        kube = control_plane.admin.within("default")
        queue.push(3)
        member = join(kube, job_pool(), queue, "small")
        plain = Applied(kube, scaled_job(queue.trigger()))
        with Operator(tmp_path, control_plane.admin_kubeconfig):
            member.wait_for("Limited", saying="there is no JobPool")
            eventually(lambda: len(plain.jobs()), 3)
            control_plane.install_crds([pools])
            kube.create(job_pool(2))
            eventually(lambda: len(member.jobs()), 2)


def test_a_dry_run_plans_within_the_pool_and_writes_nothing(
    control_plane, kube, pool, queue, start_operator
):
    queue.push(50)
    join(kube, pool, queue, "small")
    operator = start_operator("--dry-run")
    eventually(lambda: "count=8" in operator.log)
    time.sleep(2.5)  # Status would be written by now.
    assert control_plane.audit.requests(operator.user, verb=WRITES, dry_run=False) == []


def test_the_server_takes_a_pool_with_only_a_maximum_and_none_without(kube, pool):
    stored = kube.patch(pool, {"spec": {"allowedNamespaces": None}})
    assert parse_job_pool(stored).allows("any")
    with pytest.raises(ApiError, match="maxJobs: Required"):
        kube.patch(pool, {"spec": {"maxJobs": None}})


def test_validate_looks_a_pool_up_in_the_cluster(control_plane, kube, other, pool):
    def validate(name, namespace):
        manifests = [scaled_job(pool={"name": name}), job_pool(name="in-the-files")]
        return found(run(control_plane.admin_kubeconfig, manifests, "-n", namespace))

    error = "error", "spec.pool.name"
    assert validate(kube.namespace, kube.namespace) == {}
    assert "does not allow" in validate(kube.namespace, other.namespace)[error]
    assert "not in these files or the cluster" in validate("none", kube.namespace)[error]
