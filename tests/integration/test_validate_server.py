"""`jobtide validate --server` against a real API server."""

import json
import secrets
from pathlib import Path

import pytest

from jobtide.api.crds import crds
from tests.support.cli import jobtide
from tests.support.control_plane import ControlPlane
from tests.support.manifests import merged, redis_trigger, scaled_job
from tests.support.operator_rights import may
from tests.support.process import free_port
from tests.support.scaled_objects import (
    CPU,
    QUEUE,
    annotated,
    autoscaler,
    changed,
    hpa,
    limit_range,
)
from tests.support.waiting import eventually
from tests.support.workloads import workload

JOB = "spec.jobTargetRef"
TEMPLATE = f"{JOB}.template"
WORKER = f"{TEMPLATE}.spec.containers[0]"
REFERENCE = "spec.triggers[0].authenticationRef"
TARGET = "spec.scaleTargetRef"


def run(kubeconfig, manifests, *flags):
    stdin = "".join(map(json.dumps, manifests))
    environment = {"KUBECONFIG": str(kubeconfig)}
    return jobtide("validate", "--server", "--json", "-", *flags, stdin=stdin, env=environment)


def found(result):
    """Each message, by its severity and field."""
    assert result.exit_code < 2, result.stderr
    findings = json.loads(result.stdout)["findings"]
    messages = {(each["severity"], each["field"]): each["message"] for each in findings}
    assert len(messages) == len(findings), findings
    assert result.exit_code == any(severity == "error" for severity, _ in messages)
    return messages


@pytest.fixture
def validate(control_plane, namespace):
    return lambda *manifests: found(run(control_plane.admin_kubeconfig, manifests, "-n", namespace))


def named(name, kind, api_version="v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def pod(name="work", **fields):
    return scaled_job(name=name, jobTargetRef={"template": {"spec": fields}})


def authenticated(name):
    return scaled_job(redis_trigger() | {"authenticationRef": {"name": name}}, name=name)


def allow_creating(control_plane, kube, account, *resources):
    rbac = "rbac.authorization.k8s.io"
    rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["create"]}
    kube.create(named("ci", "Role", f"{rbac}/v1", rules=[rule]))
    role, subject = {"kind": "Role", "name": "ci"}, {"kind": "User", "name": account.user}
    kube.create(named("ci", "RoleBinding", f"{rbac}/v1", roleRef=role, subjects=[subject]))
    where = {"group": "jobtide.sh", "namespace": kube.namespace}
    eventually(lambda: may(control_plane.admin, account.user, "create", resources[0], **where))


def test_sound_objects_pass_and_nothing_is_stored(kube, validate):
    stored = kube.create(scaled_job(name="stored"))
    hard = {"count/jobs.batch": "0", "pods": "0"}
    quota = kube.create(named("full", "ResourceQuota", spec={"hard": hard}))
    eventually(lambda: kube.get(quota).get("status", {}).get("used"))
    shared = named("shared", "ClusterTriggerAuthentication", "jobtide.sh/v1alpha1", spec={})
    assert validate(stored, scaled_job(name="n" * 63), shared) == {}
    assert kube.list("ScaledJob") == [stored]
    assert kube.get(shared) is None


def test_the_server_adds_what_only_it_knows_and_repeats_nothing(kube, validate):
    container = {
        "resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "comand": ["a"],
    }
    messages = validate(scaled_job(container=container))
    assert "less than or equal to cpu limit" in messages.pop(
        ("error", f"{WORKER}.resources.requests")
    )
    assert "no volume is named" in messages.pop(("error", f"{WORKER}.volumeMounts[0].name"))
    assert "did you mean command?" in messages.pop(("error", f"{WORKER}.comand"))
    assert messages == {}
    assert kube.list("Job") == []


def test_a_value_of_the_wrong_type_is_named_once(validate):
    manifest = scaled_job(container={"env": [{"name": "PORT", "value": 80}]})
    assert list(validate(manifest)) == [("error", f"{WORKER}.env[0].value")]


def test_the_object_itself_is_tried(validate):
    manifest = named("a", "TriggerAuthentication", "keda.sh/v1alpha1", spec={})
    messages = validate(merged(manifest, {"metadata": {"labels": {"team": "a b"}}}))
    assert list(messages) == [("error", "metadata.labels")]


def test_a_pod_may_name_what_the_files_will_create(validate):
    manifest = pod(priorityClassName="urgent")
    [(place, message)] = validate(manifest).items()
    assert place == ("error", TEMPLATE)
    assert "no PriorityClass with name urgent" in message
    assert validate(manifest, named("urgent", "PriorityClass", "scheduling.k8s.io/v1")) == {}


@pytest.mark.parametrize("name", ["work", "n" * 63])
def test_a_policys_refusal_is_an_error_that_reads_the_same_each_time(kube, validate, name):
    version, policy = "admissionregistration.k8s.io/v1", kube.namespace
    jobs = {"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"]}
    constraints = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
        "resourceRules": [jobs | {"operations": ["CREATE"]}],
    }
    refusal = {
        "expression": "false",
        "reason": "Forbidden",
        "messageExpression": "'no room for ' + object.metadata.name + ' here'",
    }
    spec = {"matchConstraints": constraints, "validations": [refusal]}
    binding = {"policyName": policy, "validationActions": ["Deny"]}
    kube.create(named(policy, "ValidatingAdmissionPolicy", version, spec=spec))
    kube.create(named(policy, "ValidatingAdmissionPolicyBinding", version, spec=binding))
    messages = eventually(lambda: validate(scaled_job(name=name)))
    assert messages["error", JOB].endswith("… here")
    assert validate(scaled_job(name=name)) == messages


def test_authentication_is_looked_up_in_the_cluster(kube, validate):
    kube.create(named("there", "TriggerAuthentication", "keda.sh/v1alpha1", spec={}))
    assert validate(authenticated("there"), authenticated("gone")) == {
        (
            "error",
            REFERENCE,
        ): "TriggerAuthentication gone is not in these files or the cluster; add it"
    }


def test_the_namespace_is_the_objects_then_the_options_then_the_contexts(
    control_plane, namespace, tmp_path
):
    strict = f"strict-{secrets.token_hex(4)}"
    control_plane.admin.create_namespace(
        strict, {"pod-security.kubernetes.io/enforce": "restricted"}
    )
    config = json.loads(Path(control_plane.admin_kubeconfig).read_text())
    config["contexts"].append(
        merged(config["contexts"][0], {"name": "strict", "context": {"namespace": strict}})
    )
    (tmp_path / "config").write_text(json.dumps(config))

    def validate(manifest, *flags):
        return found(run(tmp_path / "config", [manifest], "--context", "strict", *flags))

    [(place, message)] = validate(scaled_job()).items()
    assert place == ("error", TEMPLATE)
    assert 'violates PodSecurity "restricted' in message
    assert validate(scaled_job(), "-n", namespace) == {}
    assert validate(scaled_job(metadata={"namespace": namespace}), "-n", strict) == {}


@pytest.mark.parametrize(
    ("others", "severity"), [([], "error"), ([named("nowhere", "Namespace")], "warning")]
)
def test_a_missing_namespace_is_an_error_unless_the_files_create_it(validate, others, severity):
    messages = validate(scaled_job(metadata={"namespace": "nowhere"}), *others)
    assert list(messages) == [(severity, "metadata.namespace")]


def test_no_right_to_try_a_pod_warns_and_no_right_to_try_the_object_is_no_verdict(
    control_plane, kube, namespace
):
    account = control_plane.service_account(namespace, "ci")
    refused = run(account, [scaled_job()])
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert 'cannot create resource "scaledjobs"' in refused.stderr

    allow_creating(control_plane, kube, account, "scaledjobs", "jobs")
    control_plane.client(account).within(namespace).create(scaled_job())
    messages = found(run(account, [authenticated("unseen")]))
    assert messages.keys() == {("warning", TEMPLATE), ("warning", REFERENCE)}


def test_a_scaled_objects_target_and_authentication_are_looked_up(kube, validate):
    messages = validate(changed(triggers=[QUEUE | {"authenticationRef": {"name": "login"}}]))
    assert messages.keys() == {("error", TARGET), ("error", REFERENCE)}
    assert "Deployment work is not in these files or the cluster" in messages["error", TARGET]
    assert validate(changed(), workload(replicas=None)) == {}

    kube.create(workload())
    assert validate(changed(), workload(name="works")) == {}
    messages = validate(changed(scaleTargetRef={"envSourceContainerName": "app"}))
    assert messages.keys() == {("error", f"{TARGET}.envSourceContainerName")}
    assert kube.list("ScaledObject") == []


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ({"kind": "DaemonSet"}, "a DaemonSet cannot be scaled"),
        ({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}, "has no kind Rollout"),
        ({"kind": "replicaset"}, "replicaset work is not in these files"),
    ],
)
def test_a_targets_kind_must_be_one_that_scales(validate, reference, words):
    assert words in validate(changed(scaleTargetRef=reference))["error", TARGET]


def test_the_clusters_limit_ranges_settle_a_missing_request(kube, validate):
    manifests = changed(triggers=[CPU, QUEUE]), workload(replicas=None)
    assert validate(*manifests).keys() == {("error", "spec.triggers[0]")}
    kube.create(limit_range(cpu="100m"))
    assert validate(*manifests) == {}


def test_another_scaler_in_the_cluster_is_named_unless_the_files_settle_it(kube, validate):
    kube.create(workload())
    old = kube.create(autoscaler())
    assert "HorizontalPodAutoscaler old in the cluster" in validate(changed())["error", TARGET]
    transfer = annotated({"scaledobject.keda.sh/transfer-hpa-ownership": "true"})
    assert validate(changed(**transfer, **hpa(name="old"))) == {}

    kube.delete(old)
    kube.create(changed("keda.sh", name="other", scaleTargetRef={"name": "work"}))
    assert "ScaledObject other in the cluster" in validate(changed())["error", TARGET]
    elsewhere = changed("keda.sh", name="other"), workload(name="other", replicas=None)
    assert validate(changed(), *elsewhere) == {}


def test_no_right_to_read_targets_or_scalers_warns(control_plane, kube, namespace):
    account = control_plane.service_account(namespace, "ci")
    allow_creating(control_plane, kube, account, "scaledobjects")
    result = run(account, [changed()])
    said = [
        finding["message"].partition(":")[0] for finding in json.loads(result.stdout)["findings"]
    ]
    assert said == [
        "not checked against its target in the cluster",
        "not checked against other scalers in the cluster",
    ]
    assert result.exit_code == 0


def test_no_cluster_is_no_verdict(control_plane):
    closed = control_plane.kubeconfig("a", "b", url=f"https://127.0.0.1:{free_port()}")
    for flags, words in (([], "API server https://127.0.0.1"), (["--context", "typo"], "typo")):
        result = run(closed, [scaled_job()], *flags)
        assert (result.exit_code, result.stdout) == (2, "")
        assert words in result.stderr


@pytest.mark.slow
def test_a_missing_crd_and_one_that_drops_a_setting_are_named(tmp_path):
    crd = crds(["keda.sh"])[0]
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    del spec["properties"]["scalingStrategy"]["properties"]["backoff"]
    strategy = {"strategy": "accurate", "backoff": True}
    manifests = [scaled_job(), scaled_job(group="keda.sh", scalingStrategy=strategy)]
    with ControlPlane(tmp_path, crds=[crd], audited=False, controllers=()) as plane:
        messages = found(run(plane.admin_kubeconfig, manifests))
    assert "jobtide crds" in messages.pop(("error", "apiVersion"))
    assert "jobtide.sh/options" in messages.pop(("warning", "spec.scalingStrategy.backoff"))
    assert messages == {}
