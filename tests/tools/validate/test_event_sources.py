"""What `validate` finds in CloudEventSources."""

import pytest
import yaml
from hypothesis import given, settings

from jobtide.api.cloudevents import parse_cloud_event_source
from jobtide.manifests.files import SourceFile
from jobtide.manifests.problems import SpecError
from jobtide.tools.validate.report import validate_sources
from tests.support.cloud_events import event_source, topic_source
from tests.support.damage import damaged
from tests.support.manifests import authentication

URI, TOPIC = "http://sink.ops/in", "https://topic.example.com/api/events"
READY = ["keda.scaledjob.ready.v1"]
KEY = [{"parameter": "accessKey", "name": "grid", "key": "key"}]
LOGIN = authentication(secretTargetRef=KEY)
SHARED = authentication(cluster=True, secretTargetRef=KEY)
GRID = topic_source(TOPIC, LOGIN, eventSubscription={"includedEventTypes": READY})


def findings(*manifests, **options):
    text = yaml.dump_all(manifests, Dumper=yaml.CSafeDumper)
    return validate_sources([SourceFile("f.yaml", text.encode())], **options).findings()


@pytest.mark.parametrize(
    "manifests",
    [
        [event_source(URI, group="keda.sh", clusterName="east")],
        [event_source(URI, cluster=True, eventSubscription={"excludedEventTypes": READY})],
        [GRID, LOGIN],
        [GRID, authentication(group="keda.sh", podIdentity={"provider": "azure-workload"})],
    ],
)
def test_a_sound_source_has_no_finding(manifests):
    assert findings(*manifests) == []


@pytest.mark.parametrize(
    ("manifests", "severity", "field", "words"),
    [
        ([event_source(destination={})], "error", "spec.destination", "give http.uri or"),
        ([event_source("sink:80")], "error", "spec.destination.http.uri", "use the form http://"),
        ([event_source("http://a:b")], "error", "spec.destination.http.uri", "not a valid URL"),
        (
            [event_source(URI, eventSubscription={"includedEventTypes": ["scaledjob.ready"]})],
            "error",
            "spec.eventSubscription.includedEventTypes[0]",
            "keda.scaledjob.ready.v1",
        ),
        (
            [
                event_source(
                    URI,
                    eventSubscription={"includedEventTypes": READY, "excludedEventTypes": READY},
                )
            ],
            "error",
            "spec.eventSubscription",
            "not both",
        ),
        ([event_source(URI, clustername="a")], "error", "spec.clustername", "write clusterName"),
        (
            [event_source(URI, group="keda.sh", clustername="a")],
            "warning",
            "spec.clustername",
            "write clusterName",
        ),
        (
            [event_source(URI) | {"apiVersion": "keda.sh/v1alpha1"}],
            "error",
            "apiVersion",
            "eventing.keda.sh/v1alpha1",
        ),
        ([event_source(URI) | {"kind": "CloudEventsSource"}], "error", "kind", "CloudEventSource"),
        (
            [event_source(URI, authenticationRef={"name": "login"})],
            "warning",
            "spec.authenticationRef",
            "only Event Grid",
        ),
        ([topic_source(TOPIC, None)], "error", "spec.authenticationRef", "required"),
        (
            [topic_source(URI, LOGIN), LOGIN],
            "error",
            "spec.destination.azureEventGridTopic.endpoint",
            "https://",
        ),
        (
            [topic_source(TOPIC, LOGIN, cluster=True), LOGIN],
            "error",
            "spec.authenticationRef.kind",
            "use ClusterTriggerAuthentication",
        ),
        ([GRID], "warning", "spec.authenticationRef", "no TriggerAuthentication login"),
        ([GRID, authentication()], "error", "spec.authenticationRef", "gives no accessKey"),
        ([topic_source(TOPIC, SHARED), SHARED], "warning", "spec", '["topic.example.com"]'),
        (
            [GRID, authentication(secretTargetRef=KEY, allowedHosts=["other"])],
            "error",
            "spec.allowedHosts",
            "does not cover topic.example.com",
        ),
    ],
)
def test_a_fault_is_named_once(manifests, severity, field, words):
    found = findings(*manifests)
    assert [(each.severity, each.field) for each in found] == [(severity, field)]
    assert words in found[0].message


def test_a_password_in_a_bad_uri_is_not_quoted():
    (found,) = findings(event_source("amqp://me:hunter2@sink"))
    assert "hunter2" not in found.message


def test_jobtide_run_says_that_it_ignores_one():
    (found,) = findings(event_source(URI), local=True)
    assert (found.severity, "ignores this" in found.message) == ("warning", True)


@settings(max_examples=150)
@given(damaged([GRID["spec"]]))
def test_whatever_the_operator_refuses_is_an_error(specs):
    manifest = GRID | {"spec": specs[0]}
    found = findings(manifest, LOGIN)
    try:
        parse_cloud_event_source(manifest)
    except SpecError:
        assert any(each.severity == "error" for each in found)
