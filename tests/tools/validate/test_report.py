"""What `validate` finds without a cluster."""

import pytest
import yaml
from hypothesis import given, settings

from jobtide.manifests.files import SourceFile, read_sources
from jobtide.tools.validate.report import validate_sources
from jobtide.triggers.observation import NEEDS_INCLUDES_HELD
from tests.support.damage import damaged
from tests.support.examples import ROOT
from tests.support.manifests import merged, redis_trigger, scaled_job

JOB = "spec.jobTargetRef"
POD = f"{JOB}.template.spec"
WORKER = f"{POD}.containers[0]"
TRIGGER = "spec.triggers[0]"
PROMETHEUS = {"serverAddress": "http://prometheus.ops:9090", "query": "up", "threshold": "1"}


def findings(*manifests, **options):
    text = yaml.dump_all(manifests, Dumper=yaml.CSafeDumper, sort_keys=False)
    return validate_sources([SourceFile("f.yaml", text.encode())], **options).findings()


def assert_only(found, severity, field, words):
    assert [(finding.severity, finding.field) for finding in found] == [(severity, field)]
    assert words in found[0].message


def pod(**fields):
    return scaled_job(jobTargetRef={"template": {"spec": fields}})


def worker(**fields):
    return scaled_job(container=fields)


def prometheus(**metadata):
    return {"type": "prometheus", "metadata": PROMETHEUS | metadata}


def authentication(*parameters, kind="TriggerAuthentication", group="jobtide.sh", **metadata):
    refs = [{"parameter": name, "name": "s", "key": "k"} for name in parameters]
    return {
        "apiVersion": f"{group}/v1alpha1",
        "kind": kind,
        "metadata": {"name": "auth"} | metadata,
        "spec": {"secretTargetRef": refs},
    }


def authenticated(trigger=None, kind=None, **options):
    ref = {"name": "auth", "kind": kind}
    return scaled_job((trigger or redis_trigger()) | {"authenticationRef": ref}, **options)


def secret(*keys):
    data = dict.fromkeys(keys, "x")
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": data}


def from_secret(**ref):
    return worker(env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s"} | ref}}])


@pytest.mark.parametrize(
    ("group", "severity"), [("jobtide.sh", "error"), ("keda.sh", "warning")], ids=str
)
@pytest.mark.parametrize(
    ("manifest", "field", "words"),
    [
        (worker(imagepullpolicy="Always"), f"{WORKER}.imagepullpolicy", "write imagePullPolicy"),
        (pod(node_selector={}), f"{POD}.node_selector", "write nodeSelector"),
        (worker(comand=["a"]), f"{WORKER}.comand", "did you mean command?"),
        (worker(restartPolicyy="Never"), f"{WORKER}.restartPolicyy", "did you mean"),
        (worker(volumes=[]), f"{WORKER}.volumes", f"volumes belongs under {POD}"),
        (worker(limits={"cpu": 1}), f"{WORKER}.limits", f"belongs under {WORKER}.resources"),
        (pod(env=[]), f"{POD}.env", f"belongs under {POD}.containers[*]"),
        (pod(backoffLimit=1), f"{POD}.backoffLimit", f"belongs under {JOB}"),
        (scaled_job(backoffLimit=1), "spec.backoffLimit", f"belongs under {JOB}"),
        (scaled_job(jobTargetRef={"restartPolicy": "Never"}), f"{JOB}.restartPolicy", POD),
        (scaled_job(jobTargetRef={"maxReplicaCount": 1}), f"{JOB}.maxReplicaCount", "under spec"),
        (scaled_job(jobTargetRef={"spec": {"backoffLimit": 1}}), f"{JOB}.spec", "level too many"),
        (scaled_job(paused=True), "spec.paused", 'annotation autoscaling.keda.sh/paused: "true"'),
        (scaled_job(startupGrace=1), "spec.startupGrace", "under spec.scalingStrategy"),
        (scaled_job() | {"pollingInterval": 1}, "pollingInterval", "belongs under spec"),
        (scaled_job(metadata={"label": {}}), "metadata.label", "did you mean labels?"),
        (scaled_job(redis_trigger() | {"db": 1}), f"{TRIGGER}.db", "under its metadata"),
        (pod(quantumFoam=1), f"{POD}.quantumFoam", "not a field of PodSpec in Kubernetes 1."),
    ],
)
def test_an_unknown_field_says_where_it_belongs(manifest, field, words, group, severity):
    changes = {
        "apiVersion": f"{group}/v1alpha1",
        "spec": {"scalingStrategy": {"strategy": "exact"}},
    }
    assert_only(findings(merged(manifest, changes)), severity, field, words)


@pytest.mark.parametrize(
    ("manifest", "field", "words"),
    [
        (worker(env=[{"name": "A", "value": 80}]), f"{WORKER}.env[0].value", "put it in quotes"),
        (worker(env={"A": "b"}), f"{WORKER}.env", "use a list"),
        (worker(env=[{"value": "b"}]), f"{WORKER}.env[0].name", "is required"),
        (worker(command="run it"), f"{WORKER}.command", "use a list"),
        (worker(args=["-n", 5]), f"{WORKER}.args[1]", "put it in quotes"),
        (worker(image=None), f"{WORKER}.image", "is required"),
        (worker(tty="true"), f"{WORKER}.tty", "true or false, without quotes"),
        (
            worker(resources={"limits": {"memory": "512MB"}}),
            f"{WORKER}.resources.limits.memory",
            "512Mi",
        ),
        (
            worker(volumeMounts=[{"name": "data", "mountPath": "/d"}]),
            f"{WORKER}.volumeMounts[0].name",
            'no volume is named "data"',
        ),
        (pod(restartPolicy="Always"), f"{POD}.restartPolicy", "Never or OnFailure"),
        (pod(containers={"name": "a"}), f"{POD}.containers", "use a list"),
        (pod(volumes=[{"name": "a"}] * 2), f"{POD}.volumes[1].name", "used twice"),
        (scaled_job(jobTargetRef={"parallelism": "2"}), f"{JOB}.parallelism", "without quotes"),
        (scaled_job(metadata={"labels": {"a.b/c": 1}}), "metadata.labels.a.b/c", "in quotes"),
        (scaled_job(name=None), "metadata.name", "is required"),
        (scaled_job() | {"metadata": None}, "metadata.name", "is required"),
        (scaled_job(name="My_Job"), "metadata.name", "lower-case"),
        (scaled_job(name="a" * 64), "metadata.name", "63"),
        (scaled_job() | {"kind": "Scaledjob"}, "kind", "did you mean ScaledJob?"),
        (scaled_job(group="keda.sh") | {"kind": "ScaleJob"}, "kind", "did you mean ScaledJob?"),
        (scaled_job(group="keda.sh") | {"kind": "ScaledObject"}, "kind", "use ScaledJob"),
        (scaled_job() | {"apiVersion": "keda.io/v1"}, "apiVersion", "use jobtide.sh/v1alpha1"),
        (scaled_job(group="keda.k8s.io") | {"kind": "ScaledObject"}, "kind", "jobtide migrate"),
        (scaled_job({"type": "reddis"}), f"{TRIGGER}.type", "did you mean redis?"),
        (scaled_job(redis_trigger(listName=None)), f"{TRIGGER}.metadata.listName", "is required"),
        (scaled_job(redis_trigger(listLength="x")), f"{TRIGGER}.metadata.listLength", "number"),
        (scaled_job(prometheus()), f"{TRIGGER}.metadata.includesHeld", NEEDS_INCLUDES_HELD),
        (
            scaled_job(redis_trigger(None, addressFromEnv="REDIS")),
            f"{TRIGGER}.metadata.addressFromEnv",
            "names no variable",
        ),
        (
            authentication()
            | {"spec": {"oauth2": {"clientId": "a", "tokenUrl": "b", "tokenUrlParams": {"v": 2}}}},
            "spec.oauth2.tokenUrlParams.v",
            "put it in quotes",
        ),
        (authentication() | {"spec": {"filePath": "a"}}, "spec.filePath", "only for a Cluster"),
        (authentication() | {"spec": {"secretRef": []}}, "spec.secretRef", "secretTargetRef?"),
        (
            authentication() | {"spec": {"podIdentity": {"provider": "azure"}}},
            "spec.podIdentity.provider",
            "azure-workload",
        ),
    ],
)
def test_an_error_names_the_field_and_the_fix(manifest, field, words):
    assert_only(findings(manifest), "error", field, words)


@pytest.mark.parametrize(
    ("manifests", "severity", "field", "words"),
    [
        ([authenticated()], "warning", f"{TRIGGER}.authenticationRef", "these files have no"),
        (
            [authenticated(metadata={"namespace": "a"}), authentication(namespace="b")],
            "warning",
            f"{TRIGGER}.authenticationRef",
            "these files have no",
        ),
        (
            [authenticated(), authentication("Password")],
            "warning",
            f"{TRIGGER}.authenticationRef",
            "write password",
        ),
        (
            [authenticated({"type": "rabbitmq", "metadata": {"queueName": "q"}}), authentication()],
            "error",
            f"{TRIGGER}.authenticationRef",
            "does not give the parameter host",
        ),
        ([authentication("a"), secret("j")], "error", "spec.secretTargetRef[0].key", 'no key "k"'),
        (
            [from_secret(key="pasword"), secret("password")],
            "error",
            f"{WORKER}.env[0].valueFrom.secretKeyRef.key",
            "did you mean password?",
        ),
        (
            [scaled_job(redis_trigger(passwordFromEnv="PW"))],
            "warning",
            f"{TRIGGER}.metadata.passwordFromEnv",
            "names no variable",
        ),
        (
            [scaled_job(redis_trigger("R.DB:1"), container={"env": [{"name": "R.DB:1"}]})],
            "warning",
            f"{TRIGGER}.metadata.address",
            "write addressFromEnv",
        ),
        (
            [scaled_job(redis_trigger(listLength=None, queueLength="2"))],
            "warning",
            f"{TRIGGER}.metadata.queueLength",
            "did you mean listLength?",
        ),
        ([scaled_job(), scaled_job()], "warning", "metadata.name", "also defined at f.yaml:1"),
        (
            [scaled_job(redis_trigger(listlength="2"))],
            "warning",
            f"{TRIGGER}.metadata.listlength",
            "did you mean listLength?",
        ),
        ([scaled_job(group="keda.sh")], "warning", TRIGGER, "new work waits for busy workers"),
        (
            [scaled_job(prometheus(includesHeld=True), scalingStrategy={"strategy": "accurate"})],
            "warning",
            TRIGGER,
            "more Jobs for the same work",
        ),
    ],
)
def test_references_and_strategies_are_checked(manifests, severity, field, words):
    assert_only(findings(*manifests), severity, field, words)


@pytest.mark.parametrize(
    "manifests",
    [
        [scaled_job(name="a" * 63)],
        [scaled_job(redis_trigger(listLength=1, enableTLS=False), rollout={"strategy": "default"})],
        [worker(resources={"limits": {"cpu": 0.5, "memory": "1e9", "nvidia.com/gpu": 1}})],
        [worker(livenessProbe={"exec": {}}, readinessProbe={"httpGet": {"port": "web"}})],
        [scaled_job(metadata={"creationTimestamp": None, "uid": "u"}) | {"status": {"a": 1}}],
        [scaled_job(prometheus(), group="keda.sh")],
        [scaled_job(redis_trigger(includesHeld=True), group="keda.sh")],
        [authenticated(), authentication("password", group="keda.sh")],
        [authenticated(metadata={"namespace": "a"}), authentication("password"), secret("k")],
        [
            authenticated(kind="ClusterTriggerAuthentication", metadata={"namespace": "a"}),
            authentication(kind="ClusterTriggerAuthentication"),
        ],
        [from_secret(key="k")],
        [from_secret(key="k"), secret()],
        [from_secret(key="k"), secret("j"), secret("k")],
        [from_secret(key="k", optional=True), secret("j")],
        [
            scaled_job(
                redis_trigger(passwordFromEnv="R_k"),
                container={"envFrom": [{"prefix": "R_", "secretRef": {"name": "s"}}]},
            ),
            secret("k"),
        ],
        [{"apiVersion": "http.keda.sh/v1alpha1", "kind": "HTTPScaledObject", "spec": {"any": 1}}],
    ],
)
def test_sound_manifests_pass_in_silence(manifests):
    assert findings(*manifests) == []


def stream(**metadata):
    settings = {"address": "redis.db:6379", "stream": "s", "consumerGroup": "g"}
    return {"type": "redis-streams", "metadata": settings | metadata}


@pytest.mark.parametrize(
    ("other", "calculation", "warned"),
    [
        (stream(lagCount=1), "sum", []),
        (stream(lagCount=1), "max", ["spec.triggers[1]"]),
        (
            stream(lagCount=1, stream="t"),
            "sum",
            [f"{TRIGGER}.metadata.consumerGroup", "spec.triggers[1]"],
        ),
    ],
)
def test_pending_entries_get_no_warning_beside_the_lag_of_their_stream(other, calculation, warned):
    scaling = {"multipleScalersCalculation": calculation}
    job = scaled_job(stream(pendingEntriesCount=1), other, group="keda.sh", scalingStrategy=scaling)
    assert [finding.field for finding in findings(job)] == warned


def test_lists_under_sum_are_told_that_one_may_hold_the_work_of_the_other():
    lists = redis_trigger(list_name="waiting"), redis_trigger(list_name="active")
    job = scaled_job(*lists, group="keda.sh", scalingStrategy={"multipleScalersCalculation": "sum"})
    assert ["if another trigger counts that work" in f.message for f in findings(job)] == [True] * 2


def test_pending_entries_alone_get_the_warning_when_includes_held_hides_the_lag():
    found = findings(scaled_job(stream(includesHeld=True)))
    assert_only(found, "warning", f"{TRIGGER}.metadata.consumerGroup", "none starts from zero")


def test_the_namespace_option_places_objects_that_name_none():
    manifests = authenticated(), authentication(namespace="b")
    assert [len(findings(*manifests, namespace=each)) for each in ("a", "b")] == [1, 0]


def test_a_local_run_takes_the_directory_trigger_and_needs_no_image():
    trigger = {"type": "directory", "metadata": {"path": "inbox", "includesHeld": "true"}}
    manifest = scaled_job(trigger, container={"image": None})
    assert findings(manifest, local=True) == []
    assert {finding.field for finding in findings(manifest)} == {
        f"{TRIGGER}.type",
        f"{WORKER}.image",
    }


def test_quotes_are_blamed_only_when_they_are_the_fault():
    [finding] = findings(scaled_job(jobTargetRef={"backoffLimit": "${RETRIES}"}))
    assert finding.message == "got text; use a whole number"


def test_no_fault_hides_another():
    manifest = scaled_job({}, redis_trigger(listLength="x"), container={"tty": 1, "Args": []})
    assert {finding.field for finding in findings(manifest)} == {
        f"{TRIGGER}.type",
        "spec.triggers[1].metadata.listLength",
        f"{WORKER}.tty",
        f"{WORKER}.Args",
    }


def test_values_that_may_be_secrets_are_not_shown():
    manifest = scaled_job(
        redis_trigger(passwordFromEnv="hunter2"),
        container={"env": [{"name": "PIN", "value": 271828}, "TOKEN=hunter2"]},
    )
    found = findings(manifest)
    assert len(found) == 3
    assert "hunter2" not in str(found)
    assert "271828" not in str(found)


[EXAMPLE] = read_sources([ROOT / "examples" / "redis-list.yaml"])


@settings(max_examples=500)
@given(damaged([document.manifest for document in EXAMPLE.documents]))
def test_any_values_give_findings_and_no_crash(manifests):
    assert all(finding.message and finding.line for finding in findings(*manifests))
