"""A Job that another controller runs elsewhere shows the pods that its status counts."""

import pytest

from jobtide.api.status import timestamp
from jobtide.scaledjob.kube.job_group import JobGroup
from tests.scaledjob.kube.kit import JOB, Watched, put_job

REMOTE = {"managedBy": "kueue.x-k8s.io/multikueue"}


@pytest.fixture
def job_group():
    return JobGroup("default", "work")


def test_a_pod_runs_from_when_it_was_first_ready_and_keeps_its_uid(job_group):
    waiting = put_job(job_group, spec=REMOTE, active=1, now=100)
    assert (waiting.pods, waiting.suspended) == ((), True)
    job = put_job(job_group, spec=REMOTE, active=1, ready=1, now=200)
    [pod] = job.pods
    assert (pod.phase, pod.running_since, job.started, job.suspended) == (
        "Running",
        200,
        True,
        False,
    )
    assert pod.met_at(("Ready",)) == 200
    for ready in (0, 1):
        assert put_job(job_group, spec=REMOTE, active=1, ready=ready, now=300).pods == (pod,)


def test_after_a_restart_the_pods_are_as_old_as_the_job_s_start(job_group):
    job = put_job(job_group, spec=REMOTE, ready=2, startTime=timestamp(50), now=900)
    assert [pod.running_since for pod in job.pods] == [50, 50]
    assert len({pod.uid for pod in job.pods}) == 2


def test_a_pod_that_follows_one_that_ended_is_a_new_one(job_group):
    _, second = put_job(job_group, spec=REMOTE, active=2, ready=2).pods
    uncounted = {"uncountedTerminatedPods": {"succeeded": ["a"]}}
    assert put_job(job_group, spec=REMOTE, active=1, ready=1, **uncounted).pods == (second,)
    kept, third = put_job(job_group, spec=REMOTE, active=2, ready=2, succeeded=1, now=700).pods
    assert (kept, third.running_since) == (second, 700)


@pytest.mark.parametrize(
    ("spec", "status"),
    [
        pytest.param({}, {}, id="an ordinary Job"),
        pytest.param(REMOTE | {"suspend": True}, {}, id="suspended"),
        pytest.param(REMOTE, {"conditions": [{"type": "Failed", "status": "True"}]}, id="ended"),
    ],
)
def test_no_pod_is_made_up_for(job_group, spec, status):
    assert put_job(job_group, spec=spec, ready=1, **status).pods == ()


def test_a_deleted_job_s_pods_go_with_it(job_group):
    put_job(job_group, spec=REMOTE, ready=1)
    job_group.drop_job(JOB, 0)
    job_group.forget_job(JOB)
    assert job_group.jobs == {}


def test_pods_in_this_cluster_take_their_place(job_group):
    put_job(job_group, spec=REMOTE, ready=1)
    local = Watched(job_group=job_group).seen()
    job = put_job(job_group, spec=REMOTE, ready=1)
    assert (job.pods, job.suspended) == ((local,), True)
