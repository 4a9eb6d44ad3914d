"""One source and its HTTP sink."""

import base64
import time
from typing import get_args

import pytest
from structlog.testing import capture_logs

from jobtide.api.cloudevents import EventType
from jobtide.api.ref import Ref
from jobtide.api.status import Event
from jobtide.eventing import events
from jobtide.eventing.sender import MOST_WAITING
from tests.support.cloud_events import Sink, event_source
from tests.support.manual import page
from tests.support.waiting import aeventually

READY, PAUSED = "keda.scaledjob.ready.v1", "keda.scaledjob.paused.v1"


async def test_the_sdk_reads_kedas_attributes_and_data(start, sink):
    source = start(event_source(f"{sink.url}/in?team=a"))
    source.tell(message='naïve "text"\n')
    await source.drained()
    (event,), (seen,) = sink.events(), sink.seen
    assert (seen.method, seen.path, seen.query) == ("POST", "/in", {"team": "a"})
    assert (event.get_specversion(), event.get_type()) == ("1.0", READY)
    assert event.get_source() == "/east/jobtide/keda"
    assert event.get_subject() == "/east/default/scaledjob/work"
    assert event.get_datacontenttype() == "application/json"
    assert event.get_data() == {"reason": "ScaledJobReady", "message": 'naïve "text"\n'}
    # The SDK would make up either, if it were missing.
    assert seen.headers["ce-id"] == event.get_id()
    assert event.get_time().strftime("%Y-%m-%dT%H:%M:%SZ") == seen.headers["ce-time"]


@pytest.mark.parametrize(
    ("name", "in_uri"),
    [
        ("arn:aws:eks:eu-west-1:1:cluster/a", "arn:aws:eks:eu-west-1:1:cluster/a"),
        ('Zürich "1" 100%', "Z%C3%BCrich%20%221%22%20100%25"),
        ("two\r\nlines: a", "two%0D%0Alines:%20a"),
    ],
)
async def test_a_clusters_name_stays_text(start, sink, name, in_uri):
    source = start(event_source(sink.url, clusterName=name))
    source.tell()
    await source.drained()
    assert sink.events()[0].get_source() == f"/{in_uri}/jobtide/keda"
    assert sink.subjects() == [f"/{name}/default/scaledjob/work"]


def test_every_type_has_a_reason_and_other_reasons_have_no_type():
    assert set(events._TYPES.values()) == set(get_args(EventType))
    # That page is held to the events that the source records.
    assert [r for r in events._TYPES if f"`{r}`" not in page("reference/conditions.md")] == []
    about = Ref("keda.sh", "ScaledJob", "default", "work")
    assert events.cloud_event(about, Event("Normal", "KEDAJobsCreated", "")) is None


@pytest.mark.parametrize(
    ("subscription", "want"),
    [
        ({}, ["ready", "paused"]),
        ({"includedEventTypes": [PAUSED]}, ["paused"]),
        ({"excludedEventTypes": [PAUSED]}, ["ready"]),
        ({"includedEventTypes": [], "excludedEventTypes": [READY]}, ["paused"]),
    ],
)
async def test_a_subscription_picks_the_types(start, sink, subscription, want):
    source = start(event_source(sink.url, eventSubscription=subscription))
    source.tell("ready")
    source.tell("paused", reason="ScaledJobPaused")
    await source.drained()
    assert sink.names() == want


async def test_retries_keep_the_id_and_the_order(start, sink):
    sink.answer = lambda seen: 503 if len(sink.seen) <= 5 else 202
    source = start(event_source(sink.url))
    source.tell("a", "b", "c")
    report = await source.drained()
    assert sink.names() == ["a", "b", "c"]
    assert len({seen.headers["ce-id"] for seen in sink.seen}) == 3
    assert (report.sent, report.failed, report.dropped, source.active[0]) == (3, 5, 0, "True")


@pytest.mark.parametrize(("status", "tries"), [(500, 6), (404, 6), (400, 1), (413, 1)])
async def test_an_event_is_given_up_and_the_source_recovers(start, sink, status, tries):
    sink.answer = lambda seen: status
    source = start(event_source(sink.url))
    source.tell("lost")
    assert (await source.drained()).dropped == 1
    assert len(sink.seen) == tries
    assert f"{sink.address}: HTTP {status}" in await source.becomes("False")

    sink.answer = lambda seen: 200
    source.tell("next")
    await source.becomes("True")
    assert sink.names() == ["next"]


async def test_retry_after_is_obeyed(start, sink):
    def answer(seen):
        times.append(time.monotonic())
        return 200 if times[1:] else (429, {"Retry-After": "1"})

    times, sink.answer = [], answer
    source = start(event_source(sink.url))
    source.tell()
    await source.drained()
    assert times[1] - times[0] > 0.9


@pytest.mark.parametrize("status", [302, 307])
async def test_a_redirect_is_no_delivery(start, sink, status):
    sink.answer = lambda seen: (status, {"Location": "/login"}) if seen.path == "/" else 200
    source = start(event_source(sink.url))
    source.tell()
    assert (await source.drained()).sent == 0
    assert {seen.path for seen in sink.seen} == {"/"}
    assert f"HTTP {status}" in source.active[2]


async def test_behind_a_hung_sink_only_the_newest_events_wait(start, sink):
    sink.open.clear()
    source = start(event_source(sink.url))
    source.tell("first")
    await aeventually(lambda: sink.seen)
    with capture_logs() as logs:
        source.tell(*map(str, range(3 * MOST_WAITING)))
    assert (source.report().waiting, source.report().dropped) == (1000, 2001)
    assert [entry["event"] for entry in logs] == ["dropping CloudEvents"]
    sink.open.set()
    await aeventually(lambda: sink.names()[:3], ["first", "2001", "2002"])


async def test_what_waits_goes_to_a_corrected_address(start, sink):
    with Sink() as wrong:
        wrong.open.clear()
        source = start(event_source(wrong.url))
        source.tell("a", "b")
        source.tell("unwanted", reason="ScaledJobPaused")
        await aeventually(lambda: wrong.seen)
        source.apply(event_source(sink.url, eventSubscription={"includedEventTypes": [READY]}))
        await source.drained()
    assert sink.names() == ["a", "b"]


async def test_an_invalid_edit_stops_the_sending(start, sink):
    source = start(event_source(sink.url))
    await source.becomes("True")
    source.apply(event_source("sink.test"))
    source.tell()
    assert "spec.destination.http.uri: is not a valid URL" in await source.becomes("False")
    assert (source.report().waiting, sink.seen) == (0, [])


async def test_a_denied_network_is_named_at_once_and_never_reached(start, sink):
    source = start(event_source(sink.url), deniedNetworks=["127.0.0.0/8"])
    assert "the address is denied" in await source.becomes("False")
    source.tell()
    assert (await source.drained()).dropped == 1
    assert sink.seen == []


async def test_a_password_in_the_uri_signs_in_and_is_never_shown(start, sink):
    sink.answer = lambda seen: 401
    with capture_logs() as logs:
        source = start(event_source(f"http://me:hunter2@{sink.address}/hunter2?key=hunter2"))
        source.tell()
        report = await source.drained()
    assert (
        sink.seen[0].headers["authorization"].split()[1] == base64.b64encode(b"me:hunter2").decode()
    )
    assert "HTTP 401" in str(logs)
    assert "hunter2" not in f"{logs} {source.active} {report}"
