"""What the chart makes of its values."""

import json

import pytest
import yaml

from jobtide.api.crds import crds
from jobtide.api.policy import load_policy
from tests.support.chart import CHART, HelmError, container, flags, of_kind, pod_template, render
from tests.support.manifests import merged

DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("values", "groups"),
    [
        pytest.param({}, ["jobtide.sh"], id="keda.sh is left alone"),
        pytest.param({"keda": True}, ["jobtide.sh", "keda.sh"], id="unless it is asked for"),
        pytest.param({"jobtide": False}, [], id="a second release brings none"),
    ],
)
def test_the_crds_are_the_operators_own(values, groups):
    def essence(found):
        return {c["metadata"]["name"]: (c["metadata"]["labels"], c["spec"]) for c in found}

    rendered = of_kind(render(crds=values), "CustomResourceDefinition")
    assert essence(rendered) == essence(crds(groups))


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ({}, {"leader_elect": True, "dry_run": False, "groups": "", "log_format": "json"}),
        ({"crds": {"keda": True}}, {"groups": "jobtide.sh,keda.sh"}),
        ({"watchNamespaces": ["a"]}, {"groups": "jobtide.sh"}),
        ({"groups": ["keda.sh"], "watchNamespaces": ["a"]}, {"groups": "keda.sh"}),
        (
            {"dryRun": True},
            {"leader_elect": False, "dry_run": True, "groups": "jobtide.sh,keda.sh"},
        ),
        (
            {"defaultRollout": "gradual", "leaseName": "blue", "log": {"level": "debug"}},
            {"default_rollout": "gradual", "leader_election_id": "blue", "log_level": "debug"},
        ),
        ({}, {"enable_opentelemetry_metrics": False, "k8s_cluster_name": "kubernetes-default"}),
        ({"clusterName": "east: #1"}, {"k8s_cluster_name": "east: #1"}),
        ({"extraArgs": ["--kube-api-qps", "50"]}, {"kube_api_qps": 50}),
    ],
    ids=json.dumps,
)
def test_values_become_flags_that_the_operator_takes(values, wanted):
    found = flags(render(**values))
    assert {name: found[name] for name in wanted} == wanted


@pytest.mark.parametrize(
    ("values", "replicas", "budgets"),
    [({}, 2, 1), ({"replicas": 1}, 1, 0), ({"replicas": 0}, 0, 0), ({"dryRun": True}, 1, 0)],
    ids=str,
)
def test_only_several_replicas_get_a_disruption_budget(values, replicas, budgets):
    objects = render(**values)
    assert of_kind(objects, "Deployment")[0]["spec"]["replicas"] == replicas
    assert len(of_kind(objects, "PodDisruptionBudget")) == budgets


def test_the_policy_reaches_the_operator_whole_and_restarts_it(tmp_path):
    grant = {"namespaces": ["*", "no"], "identities": ["aws"], "hosts": ["*.example.com"]}
    policy = {"maxReplyBytes": 2**25, "deniedNetworks": ["::1"], "grants": [grant]}
    objects = render(policy=policy)
    (tmp_path / "mounted").write_text(of_kind(objects, "ConfigMap")[0]["data"]["policy.yaml"])
    (tmp_path / "meant").write_text(json.dumps(policy))
    assert load_policy(tmp_path / "mounted") == load_policy(tmp_path / "meant")
    assert pod_template(objects)["metadata"] != pod_template(render())["metadata"]


def test_a_collectors_address_turns_on_opentelemetry():
    objects = render(opentelemetry={"endpoint": "http://collector:4317", "protocol": "grpc"})
    assert flags(objects)["enable_opentelemetry_metrics"]
    assert container(objects)["env"][1:] == [
        {"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://collector:4317"},
        {"name": "OTEL_EXPORTER_OTLP_PROTOCOL", "value": "grpc"},
    ]


def test_extras_are_added_to_what_the_pod_has():
    variable, mount = {"name": "A", "value": "1"}, {"name": "ca", "mountPath": "/custom/ca"}
    volume = {"name": "ca", "configMap": {"name": "ca"}}
    placing = {
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "high",
        "imagePullSecrets": [{"name": "pull"}],
        "topologySpreadConstraints": [{"topologyKey": "zone"}],
    }
    objects = render(
        image={"repository": "team/jobtide", "tag": "1", "digest": DIGEST},
        watchNamespaces=["a", "123"],
        extraEnv=[variable],
        extraVolumes=[volume],
        extraVolumeMounts=[mount],
        podLabels={"team": "true", "app.kubernetes.io/name": "other"},
        serviceAccount={"name": "scaler", "annotations": {"role": "reader"}},
        **placing,
    )
    template, operator = pod_template(objects), container(objects)
    assert operator["image"] == f"team/jobtide@{DIGEST}"
    assert operator["env"][1:] == [{"name": "WATCH_NAMESPACE", "value": "a,123"}, variable]
    assert (operator["volumeMounts"][2:], template["spec"]["volumes"][2:]) == ([mount], [volume])
    assert (placing | {"serviceAccountName": "scaler"}).items() <= template["spec"].items()
    labels = template["metadata"]["labels"]
    assert (labels["team"], labels["app.kubernetes.io/name"]) == ("true", "jobtide")
    assert of_kind(objects, "ServiceAccount")[0]["metadata"]["annotations"] == {"role": "reader"}
    bindings = of_kind(objects, "RoleBinding")
    assert {binding["subjects"][0]["name"] for binding in bindings} == {"scaler"}
    assert {binding["metadata"]["namespace"] for binding in bindings} == {"a", "123", "jobtide"}


@pytest.mark.parametrize(
    ("secure", "flag"), [(True, "metrics_secure_bind_address"), (False, "metrics_bind_address")]
)
def test_the_service_monitor_leads_to_the_metrics_port(secure, flag):
    assert of_kind(render(), "ServiceMonitor") == []
    values = {"enabled": True, "labels": {"release": "prometheus"}, "scrapeTimeout": "30s"}
    objects = render(serviceMonitor=values, metrics={"secure": secure})
    (monitor,), (service,) = of_kind(objects, "ServiceMonitor"), of_kind(objects, "Service")
    (endpoint,), (port,) = monitor["spec"]["endpoints"], service["spec"]["ports"]
    ports = {port["name"]: port["containerPort"] for port in container(objects)["ports"]}
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert (
        monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )
    assert (
        service["spec"]["selector"].items() <= pod_template(objects)["metadata"]["labels"].items()
    )
    assert (endpoint["port"], endpoint["scrapeTimeout"]) == (port["name"], "30s")
    assert flags(objects)[flag] == f":{ports[port['targetPort']]}"
    assert (endpoint.get("scheme") == "https", "authorization" in endpoint) == (secure, secure)


def scraped(**values):
    """The chart's objects, and the ServiceMonitor's endpoint."""
    objects = render(**merged({"serviceMonitor": {"enabled": True}}, values))
    return objects, of_kind(objects, "ServiceMonitor")[0]["spec"]["endpoints"][0]


def readers(objects):
    """The accounts that are bound to the metrics-reader role."""
    bindings = of_kind(objects, "ClusterRoleBinding")
    ours = [each for each in bindings if each["roleRef"]["name"] == "jobtide-metrics-reader"]
    return [subject["name"] for binding in ours for subject in binding["subjects"]]


def test_by_default_other_pods_reach_the_readings_only_over_https_and_nobody_is_a_reader():
    objects = render()
    found = flags(objects)
    assert found["metrics_bind_address"] == "127.0.0.1:8080"
    assert found["metrics_secure_bind_address"] == ":8443"
    assert {"name": "metrics", "containerPort": 8080} in container(objects)["ports"]
    assert (readers(objects), of_kind(objects, "Secret")) == ([], [])


def test_the_service_monitor_sends_the_token_of_an_account_that_only_reads_metrics():
    objects, endpoint = scraped()
    (secret,) = of_kind(objects, "Secret")
    account = secret["metadata"]["annotations"]["kubernetes.io/service-account.name"]
    assert endpoint["authorization"] == {
        "credentials": {"name": secret["metadata"]["name"], "key": "token"}
    }
    assert endpoint["tlsConfig"] == {"insecureSkipVerify": True}
    assert readers(objects) == [account]
    accounts = {each["metadata"]["name"] for each in of_kind(objects, "ServiceAccount")}
    assert accounts - {pod_template(objects)["spec"]["serviceAccountName"]} == {account}


def test_prometheus_can_send_its_own_token_instead():
    own = {"bearerTokenFile": "/token", "tlsConfig": {"serverName": "a"}}
    objects, endpoint = scraped(serviceMonitor=own)
    assert own.items() <= endpoint.items()
    assert "authorization" not in endpoint
    assert (readers(objects), of_kind(objects, "Secret")) == ([], [])


def test_a_given_certificate_is_served_and_checked():
    objects, endpoint = scraped(metrics={"certSecret": "issued"})
    mounts = {each["mountPath"]: each["name"] for each in container(objects)["volumeMounts"]}
    volume = {
        "name": mounts[str(flags(objects)["metrics_cert_dir"])],
        "secret": {"secretName": "issued"},
    }
    assert volume in pod_template(objects)["spec"]["volumes"]
    assert endpoint["tlsConfig"] == {
        "serverName": "jobtide-metrics.jobtide.svc",
        "ca": {"secret": {"name": "issued", "key": "ca.crt"}},
    }


def test_a_release_with_nothing_at_the_clusters_scope_still_guards_its_metrics():
    objects, _ = scraped(
        watchNamespaces=["a"], rbac={"clusterAuthentications": False}, crds={"jobtide": False}
    )
    assert [each["kind"] for each in objects if "namespace" not in each["metadata"]] == []
    assert flags(objects)["metrics_secure_bind_address"] == ":8443"


def test_two_releases_of_one_name_share_no_object():
    def names(namespace):
        objects = render(namespace=namespace, watchNamespaces=["a"], crds={"jobtide": False})
        return {(o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]) for o in objects}

    assert names("jobtide") & names("shadow") == set()


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"watchNamespaces": "a,b"}, "watchNamespaces"),
        ({"watchNamespaces": [""]}, "watchNamespaces/0"),
        ({"groups": ["keda"]}, "groups/0"),
        ({"crds": {"keda": "false"}}, "crds/keda"),
        ({"opentelemetry": {"endpoint": "collector:4318"}}, "opentelemetry/endpoint"),
        ({"image": {"tag": 1.10}}, "image/tag"),
        ({"policy": {"grant": []}}, "grant"),
        ({"policy": {"grants": [{"identities": ["amazon"]}]}}, "identities/0"),
        ({"rbac": {"serviceAccountTokens": [{"namespace": "a", "names": []}]}}, "names"),
        ({"serviceAccount": {"create": False}}, "serviceAccount.name"),
        ({"extraEnv": [{"name": "WATCH_NAMESPACE"}]}, "set the value watchNamespaces"),
        ({"metrics": {"secure": False, "certSecret": "a"}}, "metrics.certSecret"),
        ({"extraArgs": ["--metrics-secure-bind-address=0"]}, "set the value metrics.secure"),
        ({"extraArgs": ["--groups=keda.sh"]}, "set the value groups"),
    ],
    ids=json.dumps,
)
def test_a_bad_value_is_refused_by_name(values, named):
    with pytest.raises(HelmError, match=named):
        render(**values)


def test_the_schema_and_the_defaults_have_the_same_values():
    schema = json.loads((CHART / "values.schema.json").read_text())
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    assert set(schema["properties"]) - set(defaults) == {"global", "enabled"}
