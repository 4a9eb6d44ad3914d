"""Each Job is counted and timed once, whichever views of it come."""

import pytest
from msgspec.structs import replace

from jobtide.scaledjob.job_counter import JobCounter
from jobtide.scaledjob.planner.jobs import Job, Pod
from jobtide.scaledjob.report import Totals

NEW = Job(name="work-1", uid="1", created_at=1000, revision="a")


def ran(since, job=NEW, **fields):
    pod = Pod(uid=f"pod-{since}", phase="Running", started=True, running_since=since, **fields)
    return replace(job, pods=(pod,))


def ended(job, outcome="succeeded"):
    return replace(job, outcome=outcome, finished_at=1100)


def namesakes(job):
    return replace(job, inherited=True)


RUNNING = ran(1010)
DONE = ended(RUNNING)
RETRIED = ran(1050, replace(NEW, failed=1))
RESTARTED = ran(1050, restarts=1, conditions=(("Initialized", 1008),))
ONLY_PODS = ran(1010, Job(name="work-1", uid="1", created_at=1010, deleted=True))


def counted(*views):
    """Each view is one Job, or None for none."""
    counter = JobCounter(totals := Totals())
    for job in views:
        counter.count((job,) if job else ())
    return totals


def times(histogram):
    assert histogram.count <= 1
    return histogram.sum_s if histogram.count else None


@pytest.mark.parametrize(
    ("views", "wait", "duration"),
    [
        pytest.param([None, NEW, RUNNING, RUNNING, DONE, DONE], 10, 90, id="every step"),
        pytest.param([None, DONE, DONE, None], 10, 90, id="over when first seen"),
        pytest.param([None, RUNNING, ended(NEW)], 10, 90, id="its pod is gone before its end"),
        pytest.param([None, RUNNING, NEW, RETRIED, ended(RETRIED)], 10, 90, id="a second pod"),
        pytest.param([None, RUNNING, RESTARTED, ended(RESTARTED)], 10, 90, id="a second run"),
        pytest.param([None, NEW, RESTARTED, ended(RESTARTED)], 8, 92, id="a first run unseen"),
        pytest.param([None, ended(NEW), DONE, DONE], 10, 100, id="the end before the start"),
        pytest.param([None, ONLY_PODS, RUNNING, DONE], 10, 90, id="the pod before the Job"),
        pytest.param([None, DONE, None, ONLY_PODS], 10, 90, id="the pod after the Job"),
        pytest.param([None, NEW, replace(NEW, deleted=True), None], None, None, id="withdrawn"),
        pytest.param(
            [None, ended(replace(NEW, resumed_at=1070))], None, 30, id="never seen to run"
        ),
        pytest.param([None, ended(ran(1200))], 200, 0, id="a node's clock is ahead"),
        pytest.param([NEW, RUNNING, DONE], 10, 90, id="a restart before its start"),
        pytest.param([RUNNING, RUNNING, DONE], None, 90, id="a restart while it runs"),
        pytest.param(
            [replace(NEW, failed=1), RETRIED, ended(RETRIED)],
            None,
            100,
            id="a restart between pods",
        ),
        pytest.param([DONE, DONE], None, None, id="a restart after its end"),
        pytest.param([None, namesakes(DONE), DONE], None, None, id="a namesake's history"),
        pytest.param([None, namesakes(RUNNING), namesakes(DONE)], None, None, id="a namesake's"),
        pytest.param([None, namesakes(RUNNING), DONE], None, 90, id="left to us by a namesake"),
    ],
)
def test_a_job_is_timed_once(views, wait, duration):
    totals = counted(*views)
    assert (times(totals.waits), times(totals.successes)) == (wait, duration)
    assert totals.failures.count == 0


def test_a_failure_is_timed_apart():
    totals = counted(None, RUNNING, ended(RUNNING, "failed"))
    assert (totals.failed, times(totals.failures)) == (1, 90)
    assert (totals.succeeded, times(totals.successes)) == (0, None)


def test_objects_that_have_timed_nothing_share_their_histograms():
    one, other = counted(None, NEW), counted(DONE)
    assert one.waits is other.waits
    assert one.successes is one.failures is other.successes
