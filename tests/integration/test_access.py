"""Who can read the operator's routes, with the real API server as the judge."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from jobtide.net import TENANT_HEADER
from tests.support.manifests import scaled_job
from tests.support.operator_rights import operator_account
from tests.support.process import free_port, http_get
from tests.support.servers import PrometheusServer
from tests.support.waiting import eventually

pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")

RBAC = "rbac.authorization.k8s.io"
# Where a mesh's sidecar brings other pods' requests from.
ANOTHER_POD = "127.0.0.6"
ROUTES = (
    "/metrics",
    "/v1/scaledjobs",
    "/v1/scaledjobs/work",
    "/v1/scaledobjects",
    "/v1/scaledobjects/work",
)


def get(url, token=None, *, source=ANOTHER_POD, headers=None):
    headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
    with urllib3.PoolManager(cert_reqs="CERT_NONE", source_address=(source, 0)) as pool:
        return pool.request("GET", url, headers=headers, retries=False, timeout=30)


@pytest.fixture
def start_secure(start_operator):
    def start(*flags, **options):
        address = f"127.0.0.1:{free_port()}"
        operator = start_operator(f"--metrics-secure-bind-address={address}", *flags, **options)
        operator.secure_url = f"https://{address}"
        return operator

    return start


@pytest.fixture
def grant(control_plane, kube):
    """Gives the token of a new account, once it has that role and so may get that path."""

    def token(name, kind, role, path, subject=None):
        account = control_plane.service_account(kube.namespace, name)
        kube.apply(
            {
                "apiVersion": f"{RBAC}/v1",
                "kind": f"{kind}Binding",
                "metadata": {"name": f"{kube.namespace}-{name}"},
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
                "subjects": [subject or {"kind": "User", "name": account.user}],
            }
        )
        eventually(lambda: get(control_plane.url + path, account.token).status, 200)
        return account.token

    return token


@pytest.fixture
def scraper(grant, namespace, operator_kubeconfig):
    """A token with the chart's metrics-reader role."""
    return grant("scraper", "ClusterRole", f"jobtide-{namespace}-metrics-reader", "/metrics")


def test_by_default_another_pod_gets_the_metrics_and_no_other_route(operator):
    def statuses(**options):
        return [get(operator.metrics_url + route, **options).status for route in ROUTES]

    assert statuses() == [200, *[401] * 4]
    assert statuses(token="made-up") == [200, *[401] * 4]
    assert statuses(headers={"X-Forwarded-For": "127.0.0.1"}) == [200, *[401] * 4]
    assert statuses(source="127.0.0.1") == [200] * 5


def test_a_token_reads_only_the_scaled_jobs_that_it_may_list(
    kube, other, queue, grant, start_operator
):
    rule = {"apiGroups": ["keda.sh"], "resources": ["scaledjobs"], "verbs": ["list"]}
    role = {"apiVersion": f"{RBAC}/v1", "kind": "Role", "metadata": {"name": "lister"}}
    kube.apply(role | {"rules": [rule]})
    team = {"kind": "Group", "name": f"system:serviceaccounts:{kube.namespace}"}
    path = kube.path("ScaledJob.keda.sh", "x").removesuffix("/x")
    token = grant("tenant", "Role", "lister", path, team)
    kube.apply(scaled_job(queue.trigger(), group="keda.sh"))
    kube.apply(scaled_job(queue.trigger(), name="other-group"))
    other.apply(scaled_job(queue.trigger(), name="other-namespace", group="keda.sh"))
    operator = start_operator(namespace=f"{kube.namespace},{other.namespace}")
    url = f"{operator.metrics_url}/v1/scaledjobs"
    eventually(lambda: len(json.loads(http_get(url))["items"]), 3)

    def names(target):
        reply = get(url + target, token)
        return (
            [item["name"] for item in reply.json()["items"]]
            if reply.status == 200
            else reply.status
        )

    assert names(f"?namespace={kube.namespace}") == ["work"]
    assert names(f"/work?namespace={kube.namespace}") == ["work"]
    assert names(f"/other-group?namespace={kube.namespace}") == []
    assert names(f"?namespace={kube.namespace}&namespace={other.namespace}") == ["work"]
    assert names(f"?namespace={other.namespace}") == 403
    assert names("") == names("/other-namespace") == 403
    assert token not in operator.log


@pytest.mark.parametrize("kind", ["ScaledJob", "ScaledObject"])
def test_the_right_to_list_one_kind_shows_nothing_of_the_other(kube, grant, operator, kind):
    plural = f"{kind.lower()}s"
    rule = {"apiGroups": ["jobtide.sh"], "resources": [plural], "verbs": ["list"]}
    role = {"apiVersion": f"{RBAC}/v1", "kind": "Role", "metadata": {"name": "lister"}}
    kube.apply(role | {"rules": [rule]})
    path = f"/apis/jobtide.sh/v1alpha1/namespaces/{kube.namespace}/{plural}"
    token = grant("tenant", "Role", "lister", path)
    for route in ROUTES[1:]:
        reply = get(f"{operator.metrics_url}{route}?namespace={kube.namespace}", token)
        assert reply.status == (200 if plural in route else 403)


def test_with_https_the_metrics_need_the_readers_role_on_both_ports(
    control_plane, namespace, start_secure, scraper
):
    operator, stranger = start_secure(), control_plane.service_account(namespace, "stranger").token
    for url in (operator.secure_url, operator.metrics_url):
        tokens = (None, "made-up", stranger, scraper)
        assert [get(f"{url}/metrics", token).status for token in tokens] == [401, 401, 403, 200]
        assert get(f"{url}/v1/scaledjobs", scraper).status == 403
    for route in ROUTES:
        assert get(operator.metrics_url + route, source="127.0.0.1").status == 200
        assert get(operator.secure_url + route, source="127.0.0.1").status == 401
    assert control_plane.audit.count(operator.user, resource="tokenreviews") <= 8


def test_prometheus_scrapes_the_leader_a_standby_and_a_dry_run(start_secure, scraper, tmp_path):
    replicas = [start_secure(flag) for flag in ("--leader-elect", "--leader-elect", "--dry-run")]
    scrape = {
        "job_name": "jobtide",
        "scrape_interval": "2s",
        "scheme": "https",
        "tls_config": {"insecure_skip_verify": True},
        "authorization": {"credentials": scraper},
        "static_configs": [{"targets": [r.secure_url.partition("//")[2] for r in replicas]}],
    }
    with PrometheusServer(tmp_path, config={"scrape_configs": [scrape]}) as prometheus:

        def leading():
            reply = json.loads(http_get(f"{prometheus.url}/api/v1/query?query=jobtide_leader"))
            return sorted(series["value"][1] for series in reply["data"]["result"])

        eventually(leading, ["0", "0", "1"])


def test_an_operator_that_may_not_review_tokens_refuses_them_and_logs_why(
    control_plane, kube, other, start_secure
):
    values = {"watchNamespaces": [other.namespace], "rbac": {"clusterAuthentications": False}}
    account = operator_account(control_plane, other.namespace, **values)
    operator = start_secure("--groups=jobtide.sh", kubeconfig=account, namespace=other.namespace)
    token = control_plane.admin_kubeconfig.token
    assert [get(operator.secure_url + route, token).status for route in ROUTES] == [503] * 5
    assert operator.log.count("cannot create resource") == 1
    assert "tokenreviews" in operator.log
    assert get(f"{operator.metrics_url}/v1/scaledjobs", source="127.0.0.1").status == 200


def test_many_made_up_tokens_cost_few_reviews_and_keep_no_scraper_out(
    control_plane, start_secure, scraper
):
    operator = start_secure("--leader-elect")
    url = f"{operator.secure_url}/metrics"
    with ThreadPoolExecutor(16) as pool:
        replies = [pool.submit(get, url, f"made-up-{number}") for number in range(400)]
        assert get(url, scraper, source="127.0.0.7").status == 200
    statuses = [reply.result().status for reply in replies]
    assert set(statuses) == {401, 429}
    reviews = statuses.count(401) + 1
    eventually(lambda: control_plane.audit.count(operator.user, resource="tokenreviews"), reviews)
    assert operator.metric("jobtide_leader") == 1


def test_no_trigger_reaches_its_own_replica_or_another(kube, other, queue, start_operator):
    """The neighbour's backlog is 7. The second operator leads too, so it has that to give."""
    queue.push(7)
    other.apply(scaled_job(queue.trigger(), name="neighbour", maxReplicaCount=1))
    own = start_operator(namespace=f"{kube.namespace},{other.namespace}")
    second = start_operator("--dry-run", namespace=other.namespace)
    for operator in (own, second):
        eventually(lambda o=operator: o.metric("jobtide_trigger_backlog", scaledjob="neighbour"), 7)
    denied = "one of jobtide's own ports"
    targets = {
        "loopback": (f"{own.metrics_url}/v1/scaledjobs", denied),
        "by-name": (f"{own.metrics_url.replace('127.0.0.1', 'localhost')}/v1/scaledjobs", denied),
        "probes": (f"{own.probe_url}/readyz", denied),
        "second": (f"{second.metrics_url}/v1/scaledjobs", "HTTP 403"),
        "second-metrics": (f"{second.metrics_url}/metrics", "HTTP 403"),
        "second-probes": (f"{second.probe_url}/readyz", "HTTP 403"),
    }
    for name, (url, _) in targets.items():
        metadata = {"url": url, "valueLocation": "items.0.backlog", "targetValue": "1"}
        kube.apply(scaled_job({"type": "metrics-api", "metadata": metadata}, name=name))

    for name, (_, told) in targets.items():
        eventually(
            lambda n=name, t=told: (
                t in kube.condition("ScaledJob", "Ready", name=n).get("message", "")
            )
        )
    assert kube.list("Job") == []


def test_a_triggers_request_is_refused_whatever_token_it_has(control_plane, start_secure):
    url, token = start_secure().secure_url, control_plane.admin_kubeconfig.token
    for route in ROUTES:
        assert get(url + route, token).status == 200
        assert get(url + route, token, headers={TENANT_HEADER: "1"}).status == 403
