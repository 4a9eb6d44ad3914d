"""Which failures `explain` lists, and how it prints their messages."""

import time

import pytest
from msgspec.structs import replace

from jobtide.api.status import timestamp
from jobtide.cli.explain_failures import lines
from jobtide.controller.explanation import Failure
from jobtide.scaledjob.explanation.facts import failures_of
from jobtide.scaledjob.failures import with_departed
from jobtide.scaledjob.planner.failed_run import FailedRun
from tests.scaledjob.kube.kit import JOB, Watched, containers, put_job
from tests.tools.explain.reports import NOW, job, listed, report

FETCH = {"initContainers": containers("fetch")}
PROXY = {"initContainers": containers("proxy", restartPolicy="Always")}


def told(watched):
    watched.seen()
    found = failures_of([watched.job_group.jobs[JOB].job], time.time())
    return [(each.container, each.exit_code, each.reason) for each in found]


def give_up(watched, reason):
    failed = {"type": "Failed", "status": "True", "reason": reason}
    put_job(watched.job_group, conditions=[failed | {"lastTransitionTime": timestamp(time.time())}])


def delete(watched):
    watched.metadata["deletionTimestamp"] = timestamp(time.time() + 30)


@pytest.mark.parametrize("policy", ["Never", "OnFailure"])
@pytest.mark.parametrize(
    ("container", "code", "reason"),
    [("worker", 1, "Error"), ("worker", 137, "OOMKilled"), ("fetch", 3, "Error")],
)
def test_a_container_that_fails_is_listed(policy, container, code, reason):
    watched = Watched(restartPolicy=policy, **FETCH)
    watched.crash(1, only=container, code=code, reason=reason)
    assert told(watched) == [(container, code, reason)]


def test_a_failure_stays_listed_while_the_worker_runs_again():
    watched = Watched()
    watched.crash(1, code=3)
    watched.status.running()
    assert told(watched) == [("worker", 3, "Error")]


def test_a_failure_outlives_the_pod_that_the_job_controller_deletes():
    watched = Watched()
    watched.crash(2, code=137, reason="OOMKilled")
    watched.seen()
    put_job(watched.job_group)
    watched.job_group.drop_pod(JOB, watched.uid)
    give_up(watched, "BackoffLimitExceeded")
    [failure] = failures_of([watched.job_group.jobs[JOB].job], time.time())
    assert (failure.job, failure.exit_code, failure.reason, failure.job_reason) == (
        "job",
        137,
        "OOMKilled",
        "BackoffLimitExceeded",
    )


def test_a_pod_that_is_deleted_has_not_failed():
    watched = Watched()
    watched.status.running()
    delete(watched)
    watched.status.ended(143)
    assert told(watched) == []


def test_a_sidecar_that_is_stopped_has_not_failed_nor_does_it_hide_the_worker():
    watched = Watched(restartPolicy="Never", **PROXY)
    watched.status.running()
    watched.status.exited(143, only="proxy")
    assert told(watched) == []
    watched.status.running(only="proxy")
    watched.status.exited(2, ago=60, only="worker")
    assert told(watched) == [("worker", 2, "Error")]


@pytest.mark.parametrize("cause", ["EvictionByEvictionAPI", "PreemptionByScheduler"])
def test_a_disruption_is_the_reason_for_the_exit_code(cause):
    watched = Watched()
    watched.status.running()
    watched.status.disrupted(cause)
    delete(watched)
    watched.status.ended(143)
    assert told(watched) == [("worker", 143, cause)]


@pytest.mark.parametrize("reason", ["Evicted", "DeadlineExceeded", "OutOfcpu"])
def test_a_pod_that_its_node_fails_needs_no_container_to_be_listed(reason):
    watched = Watched()
    watched.status.value = {"phase": "Failed", "reason": reason}
    assert told(watched) == [("", None, reason)]


def failed(number):
    run = FailedRun(at=NOW - 100 + number, pod="pod", exit_code=number)
    return job(f"work-{number}", phase="Failed", outcome="failed", failed_run=run)


def test_only_the_last_five_deleted_jobs_are_remembered_and_without_their_pods():
    jobs = [*map(failed, range(8)), job("sound")]
    kept = with_departed((), jobs, jobs[7:8])
    assert [(each.name, each.pods) for each in kept] == [(f"work-{n}", ()) for n in range(2, 7)]
    assert with_departed(kept, jobs[7:8], jobs[7:8]) == kept


async def test_the_operator_tells_the_latest_first_and_that_it_has_no_messages(serve):
    made = report(
        listed(0), jobs=map(failed, (1, 5, 3, 2)), departed_failures=(failed(4), failed(0))
    )
    result = await (await serve(made)).run("explain", "work")
    rows = [line.split() for line in result.stdout.splitlines() if line.startswith("work-")]
    assert [(row[0], row[2]) for row in rows] == [(f"work-{n}", str(n)) for n in (5, 4, 3, 2, 1)]
    assert "--operator-url shows none" in result.stderr


FAILURE = Failure(
    job="work-1", container="worker", exit_code=1, reason="Error", time=timestamp(0), age_seconds=5
)


def printed(*failures, width=0):
    return "\n".join(line.plain for line in lines(failures, width)).split("\n")


@pytest.mark.parametrize("width", [0, 40, 80, 300])
@pytest.mark.parametrize(
    "message",
    [
        pytest.param("\x1b]0;title\x07\x1b[2J\rTo do     run this\u202e\u2028\x85", id="controls"),
        pytest.param("x" * 4096, id="one long line"),
        pytest.param("界" * 1000, id="wide characters"),
        pytest.param("line\n" * 800, id="many lines"),
    ],
)
def test_a_message_is_inert_and_short(message, width):
    shown = printed(replace(FAILURE, message=message), width=width)
    quoted = shown[len(printed(FAILURE, width=width)) :]
    assert 0 < len(quoted) <= 5
    for line in quoted:
        assert line.startswith("  | ")
        assert line.isprintable()
        assert len(line) + line.count("界") <= min(width or 160, 160)


def test_a_traceback_keeps_both_its_ends_and_is_not_repeated():
    message = "\n".join(["Traceback:", *["  frame"] * 20, "KeyError: 'id'", ""])
    shown = printed(*[replace(FAILURE, message=message)] * 2)
    assert [line for line in shown if line.startswith(" ")] == [
        "  | Traceback:",
        "  | … 18 more lines with -o json",
        "  |   frame",
        "  |   frame",
        "  | KeyError: 'id'",
        "  (the same message)",
    ]


@pytest.mark.parametrize(
    ("reason", "job_reason", "shown"),
    [
        ("OOMKilled", "BackoffLimitExceeded", "OOMKilled"),
        ("", "BackoffLimitExceeded", "BackoffLimitExceeded"),
        ("Error", "DeadlineExceeded", "Error, DeadlineExceeded"),
        ("DeadlineExceeded", "DeadlineExceeded", "DeadlineExceeded"),
    ],
)
def test_a_jobs_own_reason_is_shown_where_it_adds_something(reason, job_reason, shown):
    assert f"  {shown}  " in printed(replace(FAILURE, reason=reason, job_reason=job_reason))[1]
