"""Who may use the external metrics API, and how it stays up, behind the real aggregator."""

import base64
import signal
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from tests.support.aggregation import API, API_SERVICE, SERVICE, read_value
from tests.support.applied import Applied
from tests.support.certs import Authority
from tests.support.kube_client import ApiError
from tests.support.manifests import redis_trigger
from tests.support.process import free_port
from tests.support.waiting import consistently, eventually
from tests.support.workloads import scaled_object

CALLERS = 5
RENEWING_OFTEN = """
from datetime import timedelta
from jobtide.cli.app import main
from jobtide.operator.external_metrics import own_certificate
own_certificate._RENEWED_AFTER = timedelta(seconds=3)
main()
"""


@pytest.fixture
def metric(queue):
    return f"s0-redis-{queue.name}"


@pytest.fixture
def target(kube, deploy, queue):
    """A Deployment whose ScaledObject has two messages waiting."""
    queue.push(2)
    target = deploy()
    Applied(kube, scaled_object(queue.trigger(), group="keda.sh"))
    return target


@pytest.fixture
def value(metrics_api, metric):
    return lambda: metrics_api.value("work", metric)


@pytest.fixture
def leader(start_metrics_operator, metrics_api, target, value):
    """As when its pod is going: it has the open connections, and new ones go to a standby."""
    leader = start_metrics_operator("--leader-elect")
    standby = start_metrics_operator("--leader-elect", routed=False)
    target.wait_for(2)
    with ThreadPoolExecutor(CALLERS) as pool:
        assert set(pool.map(lambda _: value(), range(40))) == {"2"}
    metrics_api.ports[:] = [standby.external_metrics_port]
    return leader


def served_certificate(operator):
    return ssl.get_server_certificate(("127.0.0.1", operator.external_metrics_port))


def test_only_those_with_the_right_read_a_metric(
    control_plane, namespace, start_metrics_operator, target, metric
):
    def value_for(home, account):
        client = control_plane.client(control_plane.service_account(home, account))
        return read_value(client.within(namespace), "work", metric)

    operator = start_metrics_operator()
    target.wait_for(2)
    assert value_for("kube-system", "horizontal-pod-autoscaler") == "2"
    with pytest.raises(ApiError, match=r"^403"):
        value_for(namespace, "nobody")

    path = f"{API}/namespaces/{namespace}/{metric}?labelSelector=scaledobject.keda.sh/name=work"
    forged = {"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}
    token = {"Authorization": f"Bearer {control_plane.service_account(namespace, 'nobody').token}"}
    with urllib3.PoolManager(ca_certs=str(control_plane.authority.ca_file)) as to_server:
        assert (
            to_server.request("GET", control_plane.url + path, headers=forged | token).status == 403
        )
    with urllib3.HTTPSConnectionPool(
        "127.0.0.1",
        operator.external_metrics_port,
        ca_cert_data=served_certificate(operator),
        server_hostname=f"{SERVICE}.{namespace}.svc",
    ) as direct:
        assert direct.request("GET", path, headers=forged).status == 401


def test_a_leader_that_is_stopped_fails_no_request(leader, value):
    def ask_until_it_exits(_):
        while leader.running:
            assert value() == "2"

    with ThreadPoolExecutor(CALLERS) as pool:
        asking = pool.map(ask_until_it_exits, range(CALLERS))
        leader.signal(signal.SIGTERM)
        list(asking)
    assert (leader.process.returncode, value()) == (0, "2")


def test_a_standby_answers_from_the_moment_that_the_leader_dies(kube, leader, target, queue, value):
    def holder():
        return kube.get("Lease", "operator.jobtide.sh")["spec"]["holderIdentity"]

    dead = holder()
    leader.kill()
    assert [value() for _ in range(20)] == ["2"] * 20

    queue.push(2)
    eventually(value, "4")
    target.wait_for(4)

    def answers_until_it_leads():
        assert value() == "4"
        return holder() != dead

    eventually(answers_until_it_leads, interval=0.02)
    consistently(value, "4", interval=0.02)


def test_a_standby_follows_edits_and_falls_back(kube, leader, metrics_api, target, queue, value):
    def edit(trigger, **spec):
        kube.apply(scaled_object(trigger | {"name": "a"}, group="keda.sh", **spec))

    metrics_api.drop_connections()
    assert value() == "2"
    edit(queue.trigger(), advanced={"scalingModifiers": {"formula": "a + 1", "target": "1"}})
    target.wait_for(3)
    assert metrics_api.value("work", "composite-metric") == "3"
    nowhere = redis_trigger(f"127.0.0.1:{free_port()}", listLength="5")
    edit(nowhere, fallback={"failureThreshold": 1, "replicas": 4})
    target.wait_for(4)


def test_its_own_certificate_is_renewed_with_no_failed_request(
    start_metrics_operator, metrics_api, target, value
):
    operator = start_metrics_operator(command=[sys.executable, "-c", RENEWING_OFTEN, "operator"])
    target.wait_for(2)
    seen = set()

    def certificates():
        seen.add(served_certificate(operator))
        metrics_api.drop_connections()
        assert value() == "2"
        return len(seen)

    eventually(certificates, 3)


def test_an_emptied_bundle_is_filled_again(kube, start_metrics_operator, target):
    operators = [start_metrics_operator("--leader-elect") for _ in range(2)]
    kube.patch("APIService", {"spec": {"caBundle": None}}, name=API_SERVICE)

    def trusted():
        bundle = base64.b64decode(kube.get("APIService", API_SERVICE)["spec"].get("caBundle", ""))
        return [served_certificate(each).encode() in bundle for each in operators]

    eventually(trusted, [True, True])
    target.wait_for(2)


def test_an_api_service_that_checks_no_certificate_is_left_so(kube, start_metrics_operator, target):
    kube.patch("APIService", {"spec": {"insecureSkipTLSVerify": True}}, name=API_SERVICE)
    start_metrics_operator()
    target.wait_for(2)


def test_another_providers_api_service_is_not_written_to(kube, start_metrics_operator):
    start_metrics_operator()
    before = kube.get("APIService", API_SERVICE)["spec"]
    other = start_metrics_operator("--external-metrics-service=another", routed=False)
    assert f"does not lead to Service {kube.namespace}/another" in other.log
    assert kube.get("APIService", API_SERVICE)["spec"] == before


def test_a_given_certificate_is_followed_through_a_change_of_its_ca(
    kube, start_metrics_operator, metrics_api, target, value, tmp_path
):
    def issue(authority):
        pair = authority.server(f"{SERVICE}.{kube.namespace}.svc")
        (tmp_path / "tls.crt").write_text(pair.cert)
        (tmp_path / "tls.key").write_text(pair.key)
        return pair.cert

    def trust(*authorities):
        bundle = base64.b64encode("".join(each.ca for each in authorities).encode()).decode()
        kube.patch("APIService", {"spec": {"caBundle": bundle}}, name=API_SERVICE)
        return bundle

    def afresh():
        metrics_api.drop_connections()
        return value()

    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    issue(old), trust(old, new)
    operator = start_metrics_operator("--cert-dir", tmp_path)
    target.wait_for(2)
    renewed = issue(new)
    assert (afresh(), served_certificate(operator)) == ("2", renewed)
    bundle = trust(new)
    consistently(afresh, "2")
    assert kube.get("APIService", API_SERVICE)["spec"]["caBundle"] == bundle


def test_status_says_what_to_check_when_nothing_answers_the_hpa(kube, operator, target):
    def message():
        return kube.condition("ScaledObject.keda.sh", "HPAActive", name="work").get("message", "")

    eventually(lambda: "externalMetrics.enabled" in message())
    assert target.replicas() == 1
