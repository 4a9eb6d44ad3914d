"""CloudEventSources on a real control plane, with the chart's rights and a sink on loopback."""

import pytest

from jobtide.api.crds import crds
from tests.support import like_keda
from tests.support.applied import Applied
from tests.support.cloud_events import Sink, Topic, event_source, topic_source
from tests.support.control_plane import ControlPlane
from tests.support.kube_client import ApiError
from tests.support.kubectl import kubectl
from tests.support.manifests import IMMEDIATE, authentication, scaled_job, secret
from tests.support.operator import Operator
from tests.support.operator_rights import operator_account
from tests.support.waiting import consistently, eventually
from tests.support.workloads import scaled_object, workload

READY = {"includedEventTypes": ["keda.scaledjob.ready.v1"]}


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
def apply(control_plane):
    """Applies a cluster-scoped object, and deletes it after the test."""
    applied = []
    yield lambda manifest: applied.append(control_plane.admin.apply(manifest)) or manifest
    for manifest in applied:
        control_plane.admin.delete(manifest)


def wait_for_active(kube, source, status="True"):
    """Returns the message."""
    eventually(lambda: kube.condition(source, "Active").get("status"), status)
    return kube.condition(source, "Active")["message"]


def listening(kube, sink, **fields):
    source = kube.apply(event_source(sink.url, **fields))
    wait_for_active(kube, source)
    return source


def hears(sink, *types):
    """Waits for exactly these, and forgets them."""
    __tracebackhide__ = True
    eventually(sink.types, list(types), timeout=30)
    sink.taken.clear()


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
def test_a_scaled_jobs_life(control_plane, kube, queue, sink, start_operator, group):
    operator = start_operator("--k8s-cluster-name=east")
    listening(kube, sink, group=group)
    queue.push()
    work = Applied(kube, scaled_job(queue.trigger(), group=group, rollout=IMMEDIATE))
    (event,) = eventually(sink.events)
    assert event.get_source() == f"/east/{kube.namespace}/keda"
    assert event.get_subject() == f"/east/{kube.namespace}/scaledjob/work"
    assert event.get_data()["reason"] == "ScaledJobReady"
    hears(sink, "scaledjob.ready")

    eventually(work.jobs)
    work.edit_container(image="worker:2")
    hears(sink, "scaledjob.rolloutcleanup.started", "scaledjob.rolloutcleanup.completed")
    work.pause()
    hears(sink, "scaledjob.paused")
    work.pause("false")
    hears(sink, "scaledjob.unpaused")
    work.edit(triggers=[queue.trigger(listLength="many")])
    hears(sink, "scaledjob.failed")
    kube.delete(work.manifest)
    hears(sink, "scaledjob.removed")

    labels = {"cloudeventsource": "audit", "eventsink": "http", "state": "emitted"}
    eventually(lambda: operator.metric("keda_cloudeventsource_events_emitted_total", **labels), 7)
    assert operator.metric("keda_resource_registered_total", type="cloudevent_source") == 1
    table = kubectl(
        control_plane, "get", f"cloudeventsources.eventing.{group}", "-n", kube.namespace
    )
    assert table.split()[:5] == ["NAME", "ACTIVE", "AGE", "audit", "True"]


def test_a_scaled_objects_life(kube, queue, sink, operator):
    listening(kube, sink)
    kube.apply(workload())
    work = Applied(kube, scaled_object(queue.trigger()))
    eventually(sink.subjects, [f"/kubernetes-default/{kube.namespace}/scaledobject/work"])
    hears(sink, "scaledobject.ready")
    work.pause()
    hears(sink, "scaledobject.paused")
    work.pause("false")
    hears(sink, "scaledobject.unpaused")
    work.edit(scaleTargetRef={"name": "absent"})
    hears(sink, "scaledobject.failed")
    kube.delete(work.manifest)
    hears(sink, "scaledobject.removed")


def test_a_source_hears_of_its_own_namespace_and_a_cluster_source_of_all(
    kube, other, sink, apply, start_operator
):
    start_operator(namespace=f"{kube.namespace},{other.namespace}")
    with Sink() as everything:
        listening(kube, sink)
        wait_for_active(
            kube, apply(event_source(everything.url, name=kube.namespace, cluster=True))
        )

        def heard(kind):
            return [each.split(".")[-1] for each in everything.types() if f".{kind}." in each]

        shared = authentication(kube.namespace, cluster=True)
        for place, login in ((other, authentication()), (kube, shared), (kube, authentication())):
            place.apply(login)
            place.patch(login, {"metadata": {"labels": {"no": "news"}}})
            place.patch(login, {"spec": {"podIdentity": {"provider": "none"}}})
            place.delete(login)
        life = ["created", "updated", "removed"]
        eventually(lambda: sorted(heard("triggerauthentication")), sorted(life * 2))
        eventually(lambda: heard("clustertriggerauthentication"), life)
        subject = f"/kubernetes-default//clustertriggerauthentication/{kube.namespace}"
        assert subject in everything.subjects()
    eventually(sink.types, [f"authentication.triggerauthentication.{each}" for each in life])
    assert {subject.split("/")[2] for subject in sink.subjects()} == {kube.namespace}


def test_a_hung_sink_holds_up_no_job_no_event_and_no_other_source(
    kube, queue, sink, start_operator
):
    operator = start_operator(env={"KEDA_HTTP_DEFAULT_TIMEOUT": "600000"})
    tasks = operator.metric("jobtide_asyncio_tasks")
    with Sink() as hung:
        hung.open.clear()
        sources = [listening(kube, hung, name="a"), listening(kube, sink, name="b")]
        queue.push()
        works = [Applied(kube, scaled_job(queue.trigger(), name=name)) for name in "xyz"]
        eventually(lambda: sorted(sink.names()), list("xyz"))
        eventually(
            lambda: all(work.jobs() and "ScaledJobReady" in work.reasons() for work in works)
        )
        eventually(lambda: operator.metric("keda_cloudeventsource_events_queued"), 3)
        assert len(hung.seen) == 1

        for each in (*sources, *(work.manifest for work in works)):
            kube.delete(each)
        eventually(lambda: operator.metric("keda_cloudeventsource_events_queued"), None)
        eventually(lambda: max(operator.metric("jobtide_asyncio_tasks") - tasks, 0), 0)


def test_active_says_what_is_wrong_and_an_outage_loses_nothing(kube, queue, sink, operator):
    source = kube.apply(event_source("ftp://sink"))
    assert "spec.destination.http.uri" in wait_for_active(kube, source, "False")

    sink.answer = lambda seen: 503
    source = listening(kube, sink)
    assert kube.get(source)["status"]["observedGeneration"] == 2
    kube.apply(scaled_job(queue.trigger()))
    assert wait_for_active(kube, source, "False") == f"{sink.address}: HTTP 503 Service Unavailable"
    sink.answer = lambda seen: 200
    wait_for_active(kube, source)
    assert sink.types() == ["scaledjob.ready"]


def test_the_server_refuses_two_filters_and_an_unknown_type(kube):
    both = READY | {"excludedEventTypes": READY["includedEventTypes"]}
    for subscription, words in ((both, "not both"), ({"includedEventTypes": ["x"]}, "supported")):
        with pytest.raises(ApiError, match=words):
            kube.apply(event_source("http://sink", eventSubscription=subscription))


def test_event_grid_gets_the_key_of_a_secret(kube, queue, authority, start_operator, tmp_path):
    (tmp_path / "ca.crt").write_text(authority.ca)
    operator = start_operator(f"--ca-dir={tmp_path}")
    reference = {"parameter": "accessKey", "name": "grid", "key": "key"}
    login = kube.apply(authentication(group="keda.sh", secretTargetRef=[reference]))
    with Topic(authority, key="hunter2") as topic:
        manifest = topic_source(topic.endpoint, login, group="keda.sh", eventSubscription=READY)
        source = kube.apply(manifest)
        assert "grid does not exist" in wait_for_active(kube, source, "False")
        kube.apply(secret("grid", key="hunter2"))
        wait_for_active(kube, source)
        kube.apply(scaled_job(queue.trigger()))
        eventually(lambda: [event.type for event in topic.events()], READY["includedEventTypes"])
    assert "hunter2" not in operator.log


def test_only_the_leader_sends_and_its_successor_repeats_nothing(kube, queue, sink, start_operator):
    source = kube.apply(event_source(sink.url))
    work = Applied(kube, scaled_job(queue.trigger()))
    leader = start_operator("--leader-elect")
    hears(sink, "scaledjob.ready")
    start_operator("--leader-elect")
    kube.apply(authentication())
    hears(sink, "authentication.triggerauthentication.created")
    version = kube.get(source)["metadata"]["resourceVersion"]

    assert leader.stop() == 0
    work.pause()
    eventually(sink.types, ["scaledjob.paused"])
    consistently(sink.types, ["scaledjob.paused"], seconds=1)
    assert kube.get(source)["metadata"]["resourceVersion"] == version


def test_a_dry_run_sends_and_writes_nothing(kube, queue, sink, start_operator):
    source = kube.apply(event_source(sink.url))
    operator = start_operator("--dry-run")
    queue.push()
    kube.apply(authentication())
    kube.apply(scaled_job(queue.trigger()))
    eventually(lambda: "would create" in operator.log)
    consistently(lambda: (sink.seen, kube.get(source).get("status")), ([], None), seconds=1)


def test_operators_that_share_a_source_do_not_fight_over_its_status(
    kube, other, sink, apply, start_operator
):
    source = apply(event_source(sink.url, name=kube.namespace, cluster=True))
    start_operator()
    wait_for_active(kube, source)
    content = start_operator(namespace=other.namespace)
    eventually(lambda: "CloudEventSourceActive" in content.log)
    sink.answer = lambda seen: 400
    kube.apply(authentication())
    wait_for_active(kube, source, "False")
    stored = kube.get(source)
    consistently(lambda: kube.get(source), stored, seconds=1)


def test_under_kedas_own_crds_they_are_served_only_when_asked_for(tmp_path, sink):
    theirs = [crd for crd in crds(["keda.sh"]) if crd["spec"]["group"] == "eventing.keda.sh"]
    for crd in theirs:
        crd["metadata"]["labels"] = {}
        schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        schema["properties"]["status"] = like_keda.source_status()
    definitions = crds(["jobtide.sh"]) + theirs
    with ControlPlane(tmp_path, crds=definitions, controllers=()) as control_plane:
        kube = control_plane.admin.create_namespace("team")
        account = operator_account(control_plane, "team")
        kedas = kube.apply(event_source(f"{sink.url}/keda", group="keda.sh"))
        gone = kube.apply(event_source(sink.url, name="gone", group="keda.sh", cluster=True))
        like_keda.add_finalizer(kube, gone)
        kube.delete(gone)

        with Operator(tmp_path, account):
            listening(kube, sink)
            kube.apply(authentication("first"))
            eventually(sink.names, ["first"])
            consistently(lambda: [seen.path for seen in sink.seen], ["/"], seconds=1)
            assert "status" not in kube.get(kedas)
            assert kube.get(gone)

        with Operator(tmp_path, account, "--groups=jobtide.sh,keda.sh"):
            wait_for_active(kube, kedas)
            version = kube.get(kedas)["metadata"]["resourceVersion"]
            eventually(lambda: kube.get(gone), None)
            kube.apply(authentication("second"))
            eventually(lambda: sorted(seen.path for seen in sink.seen), ["/", "/", "/keda"])
            assert kube.get(kedas)["metadata"]["resourceVersion"] == version
