"""The API's port, asked directly. The API server is a real one, and the values are made up."""

import asyncio
import contextlib

import aiohttp
import pytest
from yarl import URL

from jobtide.kube.connect import connect
from jobtide.operator.external_metrics.service import ExternalMetrics
from jobtide.operator.server import serving
from jobtide.scaledobject.metrics import NoMetric
from tests.support.aggregation import API
from tests.support.certs import Authority
from tests.support.control_plane import FRONT_PROXY
from tests.support.manifests import config_map
from tests.support.process import free_port
from tests.support.waiting import aconsistently, aeventually, eventually

ADMIN = [("X-Remote-User", "ann"), ("X-Remote-Group", "a"), ("X-Remote-Group", "system:masters")]
HPA = [("X-Remote-User", "system:serviceaccount:kube-system:horizontal-pod-autoscaler")]
SELECTOR = "?labelSelector=scaledobject.keda.sh%2Fname%3Dwork"
VALUE = f"{API}/namespaces/media/s0-cron{SELECTOR}"


class Port:
    def __init__(self, control_plane, session):
        self.number, self.asked, self.result = free_port(), [], 7.5
        self._authority, self._session = control_plane.authority, session
        self.front_proxy = self.tls(control_plane.front_proxy_authority.client(FRONT_PROXY))

    async def read(self, *asked):
        self.asked.append(asked)
        if isinstance(self.result, Exception):
            raise self.result
        return self.result

    def tls(self, certificate=None):
        context = self._authority.client_context()
        if certificate:
            context.load_cert_chain(certificate.cert_file, certificate.key_file)
        return context

    async def get(self, path, headers=HPA, tls=None):
        url = URL(f"https://127.0.0.1:{self.number}{path}", encoded=True)
        async with self._session.get(url, headers=headers, ssl=tls or self.front_proxy) as reply:
            is_json = reply.content_type == "application/json"
            return reply.status, await reply.json() if is_json else None

    async def status(self, path=VALUE, headers=HPA, tls=None):
        """None if the connection is refused or dropped."""
        with contextlib.suppress(aiohttp.ClientConnectionError):
            return (await self.get(path, headers, tls))[0]


@pytest.fixture
def edit_settings(kube, monkeypatch):
    """A copy of the API server's ConfigMap, which it does not put right after an edit."""
    name = "extension-apiserver-authentication"
    stock = eventually(lambda: kube.within("kube-system").get("ConfigMap", name))
    monkeypatch.setattr("jobtide.operator.external_metrics.front_proxy._NAMESPACE", kube.namespace)
    kube.create(config_map(name, **stock["data"]))

    def edit(**changes):
        data = {f"requestheader-{key.replace('_', '-')}": text for key, text in changes.items()}
        kube.patch("ConfigMap", {"data": data}, name=name)

    return edit


@pytest.fixture
async def port(control_plane, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(control_plane.admin_kubeconfig))
    pair = control_plane.authority.server()
    (tmp_path / "tls.crt").write_text(pair.cert)
    (tmp_path / "tls.key").write_text(pair.key)
    async with connect() as api, aiohttp.ClientSession() as session, asyncio.TaskGroup() as tasks:
        port = Port(control_plane, session)
        service = ExternalMetrics(api, port.read, tmp_path, ("jobtide", "metrics"))
        running = tasks.create_task(service.run())
        await aeventually(service.waiting_for, [])
        async with serving("--flag", f"127.0.0.1:{port.number}", service.routes, tls=service.tls):
            yield port
        running.cancel()


async def test_stock_rights_let_the_hpa_controller_read_a_value(port):
    status, reply = await port.get(VALUE)
    assert (status, reply["kind"]) == (200, "ExternalMetricValueList")
    assert [(item["metricName"], item["value"]) for item in reply["items"]] == [
        ("s0-cron", "7500m")
    ]
    assert port.asked == [("media", "work", "s0-cron")]


@pytest.mark.parametrize(
    ("escaped", "metric"), [("%7Bjobs%7D-wait", "{jobs}-wait"), ("a%20b%3F%C3%A9", "a b?é")]
)
async def test_a_metric_may_have_any_name_that_a_queue_has(port, escaped, metric):
    status, _ = await port.get(f"{API}/namespaces/media/{escaped}{SELECTOR}")
    assert (status, port.asked) == (200, [("media", "work", metric)])


async def test_discovery_takes_no_right_and_other_paths_are_not_found(port):
    aggregator = [("X-Remote-User", "system:kube-aggregator")]
    status, reply = await port.get(API, aggregator)
    assert (status, reply["groupVersion"]) == (200, "external.metrics.k8s.io/v1beta1")
    assert [resource["name"] for resource in reply["resources"]] == ["externalmetrics"]
    for path in ("/apis", "/openapi/v2", "/openapi/v3", "/metrics"):
        assert await port.get(path, aggregator) == (404, None)


@pytest.mark.parametrize("path", [API, VALUE])
async def test_headers_are_believed_only_from_the_front_proxy(port, control_plane, path):
    misnamed = control_plane.front_proxy_authority.client("somebody")
    for tls in (port.tls(), port.tls(misnamed)):
        status, reply = await port.get(path, ADMIN, tls)
        assert (status, reply["reason"]) == (401, "Unauthorized")
    of_another_ca = port.tls(control_plane.authority.client(FRONT_PROXY))
    assert await port.status(path, ADMIN, of_another_ca) is None
    assert await port.status(path, ADMIN[1:]) == 401
    assert port.asked == []
    assert await port.status(path, ADMIN) == 200


async def test_a_user_reads_only_the_namespaces_that_a_role_allows(port, kube):
    rule = {"apiGroups": ["external.metrics.k8s.io"], "resources": ["*"], "verbs": ["list"]}
    header = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "reader"}}
    kube.create(header | {"kind": "Role", "rules": [rule]})
    binding = {"kind": "RoleBinding", "roleRef": {"kind": "Role", "name": "reader"}}
    kube.create(header | binding | {"subjects": [{"kind": "Group", "name": "team"}]})
    member = [("X-Remote-User", "ann"), ("X-Remote-Group", "team")]
    own = VALUE.replace("media", kube.namespace)

    for path, headers in ((VALUE, member), (own, member[:1])):
        status, reply = await port.get(path, headers)
        assert (status, reply["reason"]) == (403, "Forbidden")
    assert port.asked == []
    await aeventually(lambda: port.status(own, member), 200)


async def test_a_replaced_ca_is_distrusted_on_open_connections_too(edit_settings, port, tmp_path):
    new = Authority(tmp_path / "new")
    renewed = port.tls(new.client(FRONT_PROXY))
    assert (await port.status(), await port.status(tls=renewed)) == (200, None)
    edit_settings(client_ca_file=new.ca)
    await aeventually(lambda: port.status(tls=renewed), 200)
    assert await port.status() is None


async def test_with_no_allowed_names_the_ca_alone_decides(edit_settings, port, control_plane):
    somebody = port.tls(control_plane.front_proxy_authority.client("somebody"))
    edit_settings(allowed_names="[]")
    await aeventually(lambda: port.status(tls=somebody), 200)
    assert await port.status(tls=port.tls()) == 401


@pytest.mark.parametrize("damage", [{"client_ca_file": "not PEM"}, {"allowed_names": "[1"}])
async def test_settings_that_cannot_be_read_leave_the_last_ones(edit_settings, port, damage):
    edit_settings(**damage)
    await aconsistently(port.status, 200, seconds=0.5)


@pytest.mark.parametrize(
    ("path", "result", "code", "reason", "message"),
    [
        (VALUE.partition("?")[0], 1, 400, "BadRequest", "scaledobject.keda.sh/name=NAME"),
        (VALUE, NoMetric("no such object", missing=True), 404, "NotFound", "no such object"),
        (VALUE, NoMetric("Redis is down"), 500, "InternalError", "Redis is down"),
    ],
)
async def test_a_failure_is_a_status_and_never_a_value(port, path, result, code, reason, message):
    port.result = result
    status, reply = await port.get(path)
    assert (status, reply["kind"], reply["code"], reply["reason"]) == (code, "Status", code, reason)
    assert message in reply["message"]
