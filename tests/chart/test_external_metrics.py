"""When the chart registers the external metrics API, and what comes with that."""

import base64

import pytest

from jobtide.api.crds import crds
from tests.support.aggregation import (
    API_SERVICE,
    SERVICE,
    nudge,
    read_value,
    route_to_loopback,
    wait_available,
)
from tests.support.applied import Applied
from tests.support.chart import (
    CHART,
    HelmError,
    container,
    flags,
    helm,
    objects_in,
    of_kind,
    pod_template,
    render,
)
from tests.support.operator import Operator
from tests.support.process import free_port
from tests.support.redis_queue import RedisQueue
from tests.support.waiting import eventually
from tests.support.workloads import scaled_object, workload

ON = {"enabled": True}
BOTH = ["jobtide.sh", "keda.sh"]
NO_CLUSTER_SCOPE = {"watchNamespaces": ["default"], "rbac": {"clusterAuthentications": False}}


def parts(objects):
    """Which of the API's parts are there."""
    roles = {found["roleRef"]["name"] for found in objects if "roleRef" in found}
    present = {
        "APIService": of_kind(objects, "APIService"),
        "Service": SERVICE in (found["metadata"]["name"] for found in of_kind(objects, "Service")),
        "listener": flags(objects)["external_metrics_bind_address"] != "0",
        "front proxy's settings": "extension-apiserver-authentication-reader" in roles,
        "caBundle": any(role.endswith("-api-service") for role in roles),
    }
    return {name for name, found in present.items() if found}


ALL = {"APIService", "Service", "listener", "front proxy's settings", "caBundle"}


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        pytest.param({}, set(), id="not by default"),
        pytest.param({"crds": {"keda": True}}, set(), id="not unasked where Helm sees no cluster"),
        pytest.param({"externalMetrics": ON}, ALL, id="when asked for"),
        pytest.param({"externalMetrics": ON, "dryRun": True}, set(), id="not in a dry run"),
        pytest.param({"externalMetrics": ON, "replicas": 0}, set(), id="not with none to answer"),
        pytest.param({"externalMetrics": None}, set(), id="reused values may lack the key"),
    ],
)
def test_its_parts_come_together_or_not_at_all(values, wanted):
    assert parts(render(**values)) == wanted


def test_the_api_service_leads_to_the_listener_of_every_replica():
    objects = render(release="blue", namespace="ops", externalMetrics=ON)
    (spec,) = (found["spec"] for found in of_kind(objects, "APIService"))
    named = {found["metadata"]["name"]: found for found in of_kind(objects, "Service")}
    service = named[spec["service"]["name"]]
    (port,) = service["spec"]["ports"]
    opened = {each["name"]: each["containerPort"] for each in container(objects)["ports"]}

    assert spec["service"] == {
        "namespace": "ops",
        "name": flags(objects)["external_metrics_service"],
        "port": port["port"],
    }
    assert flags(objects)["external_metrics_bind_address"] == f":{opened[port['targetPort']]}"
    labels = pod_template(objects)["metadata"]["labels"]
    assert service["spec"]["selector"].items() <= labels.items()
    assert not {"caBundle", "insecureSkipTLSVerify"} & set(spec)


def test_a_given_certificate_is_mounted_and_takes_no_right_to_the_api_service(authority):
    given = ON | {"certSecret": "issued", "caBundle": authority.ca}
    objects = render(externalMetrics=given, metrics={"certSecret": "other"})
    mounts = {each["mountPath"]: each["name"] for each in container(objects)["volumeMounts"]}
    volumes = {each["name"]: each for each in pod_template(objects)["spec"]["volumes"]}

    def secret_at(flag):
        return volumes[mounts[str(flags(objects)[flag])]]["secret"]["secretName"]

    assert (secret_at("cert_dir"), secret_at("metrics_cert_dir")) == ("issued", "other")
    (api_service,) = of_kind(objects, "APIService")
    assert base64.b64decode(api_service["spec"]["caBundle"]).decode() == authority.ca
    assert parts(objects) == ALL - {"caBundle"}


def test_a_release_for_some_namespaces_may_still_review_requests():
    objects = render(externalMetrics=ON, groups=BOTH, **NO_CLUSTER_SCOPE)
    rules = [rule for role in of_kind(objects, "ClusterRole") for rule in role["rules"]]
    assert ["subjectaccessreviews"] in (rule.get("resources") for rule in rules)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"externalMetrics": ON, "groups": ["jobtide.sh"]}, "externalMetrics.enabled"),
        ({"externalMetrics": ON, "scaledObjects": {"enabled": False}}, "externalMetrics.enabled"),
        ({"externalMetrics": {"enabled": "yes"}}, "externalMetrics.enabled"),
        ({"externalMetrics": ON | {"certSecret": "issued"}}, "externalMetrics.caBundle"),
        ({"externalMetrics": ON | {"caBundle": "-----BEGIN CERTIFICATE-----"}}, "certSecret"),
        ({"extraArgs": ["--external-metrics-bind-address=:1"]}, "externalMetrics.enabled"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, named):
    with pytest.raises(HelmError, match=named):
        render(**values)


@pytest.mark.slow
def test_auto_registers_it_where_keda_sh_is_served_and_nobody_else_provides_it(cluster):
    def run(verb, flag, **values):
        words = (verb, "jobtide", CHART, "--namespace=jobtide", flag)
        return helm(*words, values=values, kubeconfig=cluster.admin_kubeconfig)

    def seen(**values):
        return parts(objects_in(run("template", "--dry-run=server", **values)))

    assert seen() == set()
    assert seen(crds={"keda": True}) == seen(groups=BOTH) == ALL
    assert seen(groups=BOTH, externalMetrics={"enabled": False}) == set()
    assert seen(groups=BOTH, scaledObjects={"enabled": False}) == set()
    assert seen(groups=BOTH, rbac={"create": False}) == set()
    assert seen(groups=BOTH, **NO_CLUSTER_SCOPE) == set()

    cluster.install_crds(crds(["keda.sh"]))
    assert seen() == ALL
    assert seen(groups=["jobtide.sh"]) == set()

    run("install", "--create-namespace")
    assert seen() == ALL
    theirs = {"namespace": "keda", "name": "keda-operator-metrics-apiserver"}
    cluster.admin.patch("APIService", {"spec": {"service": theirs}}, name=API_SERVICE)
    assert seen(groups=BOTH) == set()


@pytest.mark.slow
def test_it_outlasts_an_upgrade_and_holds_up_no_namespace_once_uninstalled(
    cluster, kubectl, redis_server, tmp_path
):
    def run(verb, *arguments, values=None):
        words = (verb, "jobtide", *arguments, "--namespace=jobtide")
        helm(*words, values=values, kubeconfig=cluster.admin_kubeconfig)

    def bundle():
        return home.get("APIService", API_SERVICE)["spec"].get("caBundle")

    def holds_up_the_team():
        nudge(home)
        return team.condition("Namespace", "NamespaceDeletionDiscoveryFailure", name="team")

    home, team, _ = map(cluster.admin.create_namespace, ("jobtide", "team", "early"))
    run("install", CHART, values={"crds": {"keda": True}})
    address = f"--external-metrics-bind-address=127.0.0.1:{(port := free_port())}"
    account = cluster.service_account("jobtide", "jobtide")
    operator = Operator(tmp_path, account, address, "--groups=jobtide.sh,keda.sh")
    with operator, RedisQueue(redis_server) as queue:
        written = bundle()
        run("upgrade", CHART, values={"crds": {"keda": True}, "replicas": 3})
        assert written and bundle() == written

        route_to_loopback(home, port)
        wait_available(home)
        queue.push(3)
        team.create(workload())
        Applied(team, scaled_object(queue.trigger(), group="keda.sh")).wait_for("Ready")
        assert read_value(team, "work", f"s0-redis-{queue.name}") == "3"
        assert "externalmetrics" in kubectl("api-resources")
        home.delete("Namespace", "early")
        eventually(lambda: home.get("Namespace", "early"), None)

    team.delete("Namespace", "team")
    eventually(lambda: holds_up_the_team().get("status"), "True", interval=0.5)
    run("uninstall")
    eventually(lambda: team.get("Namespace", "team"), None)
