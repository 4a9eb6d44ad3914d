"""What `validate` finds in a ScaledObject and around it, without a cluster."""

import pytest
import yaml
from hypothesis import given, settings

from jobtide.api.groups import GROUPS
from jobtide.manifests.files import SourceFile
from jobtide.tools.validate.report import validate_sources
from tests.support.damage import damaged
from tests.support.manifests import authentication, merged, redis_trigger, secret, signed_in
from tests.support.scaled_objects import (
    ACCEPTED,
    CPU,
    HPA,
    QUEUE,
    REFUSED,
    annotated,
    autoscaler,
    changed,
    formula,
    hpa,
    limit_range,
)
from tests.support.workloads import workload

TARGET, TRIGGER = "spec.scaleTargetRef", "spec.triggers[0]"
TAKE_OVER = annotated({"scaledobject.keda.sh/transfer-hpa-ownership": "true"})
FROM_ENV = redis_trigger(None, addressFromEnv="REDIS")
PENDING = {
    "type": "redis-streams",
    "metadata": {"address": "redis.queues:6379", "stream": "s", "consumerGroup": "g"},
}
UNTARGETED = {
    "type": "prometheus",
    "name": "queue",
    "metadata": {"serverAddress": "http://prometheus.ops", "query": "up"},
}


def in_files(files, **options):
    sources = [SourceFile(name, yaml.dump_all(each).encode()) for name, each in files.items()]
    return validate_sources(sources, **options).findings()


def findings(*manifests, **options):
    return in_files({"f.yaml": manifests}, **options)


def places(found):
    return [(finding.severity, finding.field) for finding in found]


def worker(kind="Deployment", name="work", **container):
    return workload(kind, name, replicas=None, container=container)


def variable(value):
    return worker(env=[{"name": "REDIS", "value": value}])


def other(**changes):
    return changed(name="other", scaleTargetRef={"name": "work"}, **changes)


def within(namespace, manifest):
    return merged(manifest, {"metadata": {"namespace": namespace}})


@pytest.mark.parametrize("group", GROUPS)
def test_it_agrees_with_the_operator(group):
    for case, changes in ACCEPTED.items():
        assert findings(changed(group, **changes)) == [], case
    for case, (changes, field) in REFUSED.items():
        assert places(findings(changed(group, **changes))) == [("error", field)], case


@pytest.mark.parametrize(
    ("manifests", "severity", "field", "words"),
    [
        ([changed(maxReplicas=3)], "error", "spec.maxReplicas", "did you mean maxReplicaCount?"),
        ([changed("keda.sh", maxReplicas=3)], "warning", "spec.maxReplicas", "unknown field"),
        ([changed(paused=True)], "error", "spec.paused", "add the annotation"),
        ([changed(scalingModifiers={})], "error", "spec.scalingModifiers", "under spec.advanced"),
        ([changed() | {"kind": "Scaledobject"}], "error", "kind", "did you mean ScaledObject?"),
        ([changed("keda.k8s.io")], "error", "apiVersion", "jobtide migrate"),
        ([changed(name="Work", scaleTargetRef={"name": "a"})], "error", "metadata.name", "lower"),
        ([changed(triggers=[{"type": "zzz"}])], "error", f"{TRIGGER}.type", 'unknown type "zzz"'),
        ([changed(triggers=[UNTARGETED])], "error", f"{TRIGGER}.metadata.threshold", "required"),
        (
            [changed(triggers=[signed_in(QUEUE, authentication())])],
            "warning",
            f"{TRIGGER}.authenticationRef",
            "these files have no TriggerAuthentication login",
        ),
        (
            [changed(triggers=[FROM_ENV]), worker()],
            "error",
            f"{TRIGGER}.metadata.addressFromEnv",
            "names no variable of the worker",
        ),
        ([changed(triggers=[FROM_ENV]), variable("redis:6379")], "warning", TRIGGER, "a bare name"),
        (
            [changed("keda.sh", triggers=[PENDING])],
            "warning",
            f"{TRIGGER}.metadata.consumerGroup",
            "none starts from zero",
        ),
        (
            [changed("keda.sh", minReplicaCount=1, cooldownPeriod=9)],
            "warning",
            "spec.cooldownPeriod",
            "has no effect",
        ),
        (
            [changed(scaleTargetRef={"envSourceContainerName": "app"}), worker()],
            "error",
            f"{TARGET}.envSourceContainerName",
            "use one of worker",
        ),
        (
            [changed(triggers=[CPU, QUEUE]), worker()],
            "warning",
            TRIGGER,
            "set its resources.requests.cpu, unless a LimitRange",
        ),
        (
            [
                changed(triggers=[merged(CPU, {"metadata": {"containerName": "woker"}}), QUEUE]),
                worker(),
            ],
            "warning",
            f"{TRIGGER}.metadata.containerName",
            "did you mean worker?",
        ),
        ([changed(), workload(replicas=0)], "warning", TARGET, "sets replicas at f.yaml:"),
        ([changed(), worker("StatefulSet")], "warning", f"{TARGET}.kind", "set StatefulSet"),
        ([changed(), worker(name="works")], "warning", f"{TARGET}.name", "did you mean works?"),
        ([changed(), autoscaler()], "error", TARGET, "HorizontalPodAutoscaler old at f.yaml:"),
        ([changed(**TAKE_OVER), autoscaler()], "error", TARGET, "its name in spec.advanced"),
        (
            [changed("keda.sh"), autoscaler("keda-hpa-work", target="web")],
            "error",
            f"{HPA}.name",
            "has the HPA name keda-hpa-work",
        ),
    ],
)
def test_a_fault_is_named_with_its_fix(manifests, severity, field, words):
    found = findings(*manifests)
    assert places(found) == [(severity, field)]
    assert words in found[0].message


SAVED = {"uid": "1", "resourceVersion": "1", "finalizers": ["finalizer.keda.sh"]}
OWNER = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "work"}
SOUND = {
    "a target elsewhere": [changed(triggers=[FROM_ENV, CPU])],
    "a variable of the target": [changed(triggers=[FROM_ENV]), variable("redis.queues:6379")],
    "a formula in place of a target": [changed(triggers=[UNTARGETED], **formula())],
    "pending entries beside a count that starts": [changed("keda.sh", triggers=[PENDING, QUEUE])],
    "a request": [changed(triggers=[CPU, QUEUE]), worker(resources={"requests": {"cpu": 1}})],
    "a LimitRange": [changed(triggers=[CPU, QUEUE]), worker(), limit_range(cpu=1)],
    "a similar workload with a scaler": [changed(), changed(name="works"), worker(name="works")],
    "an HPA that is taken over": [changed(**TAKE_OVER, **hpa(name="old")), autoscaler()],
    "an exempt HPA": [
        changed(),
        autoscaler(annotations={"validations.keda.sh/hpa-ownership": "false"}),
    ],
    "a paused rival": [changed(), other(**annotated({"autoscaling.keda.sh/paused": "true"}))],
    "the same object in both groups": [changed(), changed("keda.sh")],
    "other namespaces": [within("a", changed()), within("b", other()), within("c", autoscaler())],
    "another kind of the same name": [changed(), other(kind="StatefulSet")],
    "objects saved from a cluster": [
        changed("keda.sh", metadata=SAVED, advanced={"scalingModifiers": {}}) | {"status": {}},
        merged(workload(replicas=3), {"metadata": {"uid": "2"}}),
        autoscaler("keda-hpa-work", ownerReferences=[OWNER]),
    ],
}


@pytest.mark.parametrize("manifests", SOUND.values(), ids=SOUND)
def test_sound_manifests_pass_in_silence(manifests):
    assert findings(*manifests) == []


def test_two_scaled_objects_cannot_share_a_target_or_an_hpa():
    assert places(findings(changed(), other(group="keda.sh"))) == [("error", TARGET)] * 2
    pair = [changed("keda.sh", name=name, **hpa(name="one")) for name in ("a", "b")]
    assert places(findings(*pair)) == [("error", f"{HPA}.name")] * 2


def test_a_rival_in_another_folder_may_be_for_another_environment():
    files = {"prod/a.yaml": [changed()], "dev/a.yaml": [autoscaler()]}
    (found,) = in_files(files | {"base/a.yaml": [worker()]})
    assert (found.severity, found.message.partition(":")[0]) == ("warning", "if both are applied")
    own = {"prod/b.yaml": [worker(image="prod")], "dev/b.yaml": [worker(image="dev")]}
    assert in_files(files | own) == []


def test_authentication_reads_the_targets_variables_and_keeps_to_its_hosts():
    login = authentication(env=[{"parameter": "address", "name": "REDIS"}], allowedHosts=["a.b"])
    user = changed(triggers=[signed_in(redis_trigger(None), login)])
    (found,) = findings(login, user, variable("redis.queues:6379"))
    assert (found.field, "does not cover redis.queues" in found.message) == (
        "spec.allowedHosts",
        True,
    )


def test_for_this_machine_it_is_only_said_to_be_ignored():
    (found,) = findings(changed(maxReplicaCount=0), local=True)
    assert (found.severity, found.field) == ("warning", "kind")
    assert "`jobtide run` runs only ScaledJobs" in found.message


LOGIN = authentication(secretTargetRef=[{"parameter": "password", "name": "s", "key": "k"}])
EVERYTHING = [
    changed(triggers=[signed_in(FROM_ENV, LOGIN) | {"name": "queue"}, CPU], **formula()),
    other(group="keda.sh", **hpa(name="old")),
    workload(container={"env": [{"name": "REDIS", "value": "a.b:1"}]}),
    autoscaler(ownerReferences=[OWNER], labels={"a": "b"}, annotations={"a": "b"}),
    limit_range(cpu=1),
    LOGIN,
    secret("s", k="v"),
]


@settings(max_examples=150)
@given(damaged(EVERYTHING))
def test_nonsense_anywhere_is_reported_and_never_a_crash(manifests):
    assert all(finding.line > 0 and finding.message for finding in findings(*manifests))
