"""When `pause --wait` believes a status, and when it is done."""

import pytest

from jobtide.kube.client import ApiError
from jobtide.scaledjob.planner.jobs import Job, Pod
from jobtide.tools.control.selection import Declined, Found
from jobtide.tools.control.waiting import Wait
from tests.support.manifests import scaled_job


def stored(condition="True", message="", paused="true", **status):
    manifest = scaled_job(metadata={"annotations": {"autoscaling.keda.sh/paused": paused}})
    conditions = [{"type": "Paused", "status": condition, "message": message}]
    return manifest | {"status": {"conditions": conditions} | status}


def waiting(**fields):
    return Wait(Found(stored()), **fields)


def test_only_a_whole_pause_in_status_confirms_it():
    wait = waiting()
    shown = stored("False"), stored(message="there is no scale-in"), stored()
    assert [wait.see(manifest, 0) for manifest in shown] == [False, False, True]


def test_a_status_left_from_the_last_pause_counts_once_it_has_changed_or_lasted():
    wait = waiting(doubted=True)
    assert [wait.see(stored(), now) for now in (0, 9, 10)] == [False, False, True]
    wait = waiting(doubted=True)
    assert [wait.see(stored(value), 0) for value in ("True", "False", "True")][1:] == [False, True]


@pytest.mark.parametrize(("now", "why"), [(None, "deleted"), (stored(paused="false"), "resumed")])
def test_a_pause_that_is_gone_fails_the_wait(now, why):
    with pytest.raises(Declined, match=why):
        waiting().see(now, 0)


@pytest.mark.parametrize(
    ("job", "told"),
    [
        ({}, "1 Job to end: a (starting)"),
        ({"suspended": True}, "1 Job to end: a (suspended)"),
        ({"deleted": True, "pods": (Pod(uid="p"),)}, "1 Job to end: a (terminating)"),
        ({"outcome": "failed", "pods": (Pod(uid="p"),)}, "1 Job to end: a (terminating)"),
        ({"outcome": "failed"}, "has no running Jobs"),
    ],
)
def test_it_waits_for_whatever_holds_a_slot(job, told):
    wait = waiting()
    wait.see_jobs([Job(name="a", created_at=0, **job)], 0)
    assert (wait.message, wait.state == "done") == (told, told.startswith("has no"))


def test_it_says_that_a_spare_may_never_end():
    wait = Wait(Found(scaled_job(minReplicaCount=1)))
    wait.see_jobs([Job(name="a", created_at=0)], 0)
    assert "a spare Job ends only" in wait.message


def test_a_create_with_no_answer_is_waited_for_as_long_as_it_can_be_stored():
    wait = waiting()
    wait.see(stored(starting=1), 100)
    wait.see_jobs([], 159)
    assert (wait.state, "may yet appear" in wait.message) == ("waiting", True)
    wait.see_jobs([], 160)
    assert wait.state == "done"


@pytest.mark.parametrize(("status", "state"), [(0, "waiting"), (503, "waiting"), (403, "failed")])
def test_an_outage_of_the_api_server_is_waited_out(status, state):
    wait = waiting()
    wait.fail(ApiError(status, "no"))
    assert wait.state == state
