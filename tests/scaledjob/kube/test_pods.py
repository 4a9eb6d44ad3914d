"""What a pod's status says of its worker."""

import math
import time

import pytest

from jobtide.api.status import timestamp
from jobtide.scaledjob.kube.job_group import JobGroup
from jobtide.scaledjob.kube.sandboxes import awaits_sandbox
from jobtide.scaledjob.planner.crashes import loop_of_pods
from tests.scaledjob.kube.kit import JOB, Watched, containers, put_job

NATIVE_SIDECAR = containers("mesh", restartPolicy="Always")


def reason(pod):
    return pod.stuck and pod.stuck.reason


@pytest.mark.parametrize(("host_network", "address"), [(False, "10.0.0.1"), (True, "")])
def test_a_running_pod_has_a_name_and_its_own_address(host_network, address):
    watched = Watched(hostNetwork=host_network)
    watched.status.running(30)
    pod = watched.seen()
    assert (pod.name, pod.address, pod.started, pod.restarts) == ("job-abcde", address, True, 0)
    assert pod.running_since == pytest.approx(time.time() - 30, abs=10)
    assert (pod.stuck, pod.exited, watched.changes_at) == (None, False, math.inf)


@pytest.mark.parametrize("job_first", [True, False], ids=["Job first", "pod first"])
@pytest.mark.parametrize(
    ("template", "in_pod", "named"),
    [
        pytest.param(["worker", "aid"], ["worker", "aid"], "", id="statuses are sorted by name"),
        pytest.param(["worker"], ["aid", "worker"], "", id="a webhook put a sidecar first"),
        pytest.param(["aid", "worker"], ["aid", "worker"], "worker", id="it is named"),
        pytest.param(["worker", "aid"], ["worker", "aid"], "new", id="the name is a later one"),
    ],
)
def test_a_running_sidecar_does_not_start_a_worker(template, in_pod, named, job_first):
    watched = Watched(*in_pod)
    watched.job_group.set_worker(named)
    watched.status.running(only="aid")
    watched.status.waiting("ImagePullBackOff", only="worker")
    if job_first:
        put_job(watched.job_group, *template)
    watched.seen()
    put_job(watched.job_group, *template)
    pod = watched.cached
    assert (pod.started, pod.running_since) == (False, None)
    assert (pod.stuck.reason, pod.stuck.message) == ("ImagePull", "cannot pull worker:1")


def test_naming_another_worker_judges_the_pods_again():
    watched = Watched("first", "second")
    watched.status.running(only="second")
    assert not watched.seen().started
    watched.job_group.set_worker("second")
    assert watched.cached.started


def test_a_worker_that_runs_has_started_though_another_image_cannot_be_pulled():
    watched = Watched("worker", "aid")
    watched.status.running(only="worker")
    watched.status.waiting("ErrImagePull", only="aid")
    pod = watched.seen()
    assert (pod.started, pod.stuck.message) == (True, "cannot pull aid:1")
    assert pod.running_since


@pytest.mark.parametrize(
    ("inits", "started"),
    [(NATIVE_SIDECAR, False), (containers("mesh"), True)],
    ids=["sidecar", "init"],
)
def test_only_an_ordinary_init_container_may_have_taken_work(inits, started):
    watched = Watched(initContainers=inits)
    watched.status.running(3000, only="mesh")
    pod = watched.seen()
    assert (pod.started, pod.running_since, pod.stuck) == (started, None, None)


def test_restarts_rise_as_each_run_ends_and_a_loop_is_steady_through_the_next_run():
    watched = Watched()
    status, story, causes = watched.status, [], set()
    steps = [status.running, lambda: status.exited(137, "OOMKilled"), status.backing_off]
    for step in steps * 3:
        step()
        pod = watched.seen()
        story.append((pod.restarts, pod.running_since is not None, pod.stuck is not None))
        causes.add(pod.stuck)
        assert (pod.started, pod.exited) == (True, False)
    assert story == [
        *[(0, True, False), (1, False, False), (1, False, False)],
        *[(1, True, False), (2, False, True), (2, False, True)],
        *[(2, True, True), (3, False, True), (3, False, True)],
    ]
    [stuck] = causes - {None}
    message = "container worker keeps ending with exit code 137 (OOMKilled)"
    assert (stuck.reason, stuck.message) == ("CrashLoop", message)


def test_a_restart_that_the_kubelet_has_counted_is_not_counted_again():
    watched = Watched()
    watched.crash(1)
    watched.status.waiting("")
    watched.status.value["containerStatuses"][0]["restartCount"] = 1
    assert watched.seen().restarts == 1


def test_a_run_whose_start_was_missed_has_its_own_time():
    watched = Watched()
    watched.status.running(500)
    first = watched.seen().running_since
    watched.status.exited(1)
    watched.status.running()
    assert watched.seen().running_since > first + 400


@pytest.mark.parametrize("ran_s", [1, 200])
def test_a_loop_clears_once_a_run_has_outlasted_the_last_by_a_minute(ran_s):
    watched = Watched()
    watched.crash(2, ran_s=ran_s)
    watched.status.running()
    assert reason(watched.seen(ran_s + 45)) == "CrashLoop"
    assert watched.changes_at == pytest.approx(time.time() + ran_s + 60, abs=10)
    assert (watched.seen(ran_s + 65).stuck, watched.changes_at) == (None, math.inf)


def test_failures_that_are_hours_apart_are_no_loop():
    watched = Watched()
    watched.crash(3, ran_s=7200)
    assert (watched.seen().restarts, watched.cached.stuck) == (3, None)


def test_a_sidecar_that_crashes_does_not_hold_a_running_worker_back():
    watched = Watched("worker", "aid")
    watched.status.running(only="worker")
    watched.crash(3, only="aid")
    assert (watched.seen().restarts, watched.cached.stuck) == (0, None)


def test_an_init_container_in_a_loop_is_named_and_counts_as_started_only_while_it_runs():
    watched = Watched(initContainers=containers("fetch"))
    watched.crash(2, only="fetch", code=3)
    down = watched.seen()
    watched.status.running(only="fetch")
    up = watched.seen()
    watched.status.exited(0, only="fetch")
    assert down.stuck.message == "container fetch keeps ending with exit code 3"
    assert (down.started, up.started, up.stuck) == (False, True, down.stuck)
    assert watched.seen().stuck is None


@pytest.mark.parametrize(("policy", "code"), [("OnFailure", 0), ("Never", 2)])
def test_a_worker_that_a_sidecar_outlives_has_exited_and_is_named_in_time(policy, code):
    watched = Watched("worker", "aid", restartPolicy=policy)
    watched.status.running()
    watched.status.exited(code, only="worker")
    pod = watched.seen()
    assert (pod.live, pod.started, pod.exited, pod.restarts, pod.stuck) == (
        True,
        True,
        True,
        0,
        None,
    )
    message = f"container worker ended with exit code {code}, but aid keeps the pod alive"
    assert (reason(pod := watched.seen(301)), pod.stuck.message) == ("WorkerExited", message)


def test_a_worker_that_is_told_to_end_awaits_no_restart():
    watched = Watched("worker", "aid")
    watched.metadata["deletionTimestamp"] = timestamp(time.time() + 30)
    watched.crash(1, code=143)
    assert (watched.seen().restarts, watched.cached.exited) == (0, True)


@pytest.mark.parametrize(
    ("overdue_s", "want", "next_s"),
    [
        (30, ("Running", False, None), 60),
        (61, ("Running", False, "NodeLost"), 300),
        (301, ("Failed", True, "NodeLost"), math.inf),
    ],
)
def test_a_deletion_that_is_never_confirmed_is_named_and_then_lost(overdue_s, want, next_s):
    watched, deadline = Watched(), int(time.time())
    watched.status.running()
    watched.metadata["deletionTimestamp"] = timestamp(deadline)
    pod = watched.seen(overdue_s)
    assert (pod.phase, pod.lost, reason(pod)) == want
    assert watched.changes_at == deadline + next_s


def test_a_pod_that_ended_and_is_kept_by_a_finalizer_is_not_lost():
    watched = Watched()
    watched.status.ended(143)
    watched.metadata["deletionTimestamp"] = timestamp(time.time())
    assert (watched.seen(900).lost, watched.cached.stuck) == (False, None)


@pytest.mark.parametrize(
    ("ran", "targeted", "own_fault"),
    [
        pytest.param(True, False, True, id="over its own storage limit"),
        pytest.param(True, True, False, id="by a node under pressure"),
        pytest.param(False, False, False, id="turned away by such a node"),
    ],
)
def test_an_eviction_can_be_the_pods_own_fault(ran, targeted, own_fault):
    job_group = JobGroup("default", "work")
    put_job(job_group)
    watched = Watched(job_group=job_group, restartPolicy="Never")
    if targeted:
        watched.status.disrupted("TerminationByKubelet")
    if ran:
        watched.status.running()
        watched.status.ended(137)
    watched.status.value |= {"phase": "Failed", "reason": "Evicted"}

    assert bool(watched.seen().crash) == own_fault
    assert job_group.jobs[JOB].job.disrupted != own_fault


def retried(*exit_codes, evicted=False, **spec):
    """The group of a Job whose pods ended so, one after another. None is one that runs."""
    job_group = JobGroup("default", "work")
    put_job(job_group, spec=spec, failed=sum(map(bool, exit_codes)))
    for age, code in zip(range(len(exit_codes) * 10, 0, -10), exit_codes, strict=True):
        watched = Watched(job_group=job_group, restartPolicy="Never")
        watched.status.running(age)
        if evicted:
            watched.status.disrupted("EvictionByEvictionAPI")
        if code is not None:
            watched.status.exited(code, ago=age - 2)
        watched.seen()
    return job_group.jobs[JOB].job


@pytest.mark.parametrize(
    ("job", "after_s", "looping"),
    [
        pytest.param(lambda: retried(1), 0, False, id="one failure"),
        pytest.param(lambda: retried(1, 7), 900, True, id="two"),
        pytest.param(lambda: retried(1, 7, None), 0, True, id="and a pod that has just started"),
        pytest.param(lambda: retried(1, 7, None), 70, False, id="and one that keeps running"),
        pytest.param(lambda: retried(1, 7, 0, completions=5), 0, False, id="and a success"),
        pytest.param(lambda: retried(1, 7, parallelism=2), 0, False, id="side by side"),
        pytest.param(lambda: retried(1, 7, evicted=True), 0, False, id="evictions"),
    ],
)
def test_pods_that_fail_one_after_another_are_a_loop(job, after_s, looping):
    loop = loop_of_pods(job(), time.time() + after_s)
    message = "container worker keeps ending with exit code 7"
    assert (loop and loop[0].message) == (message if looping else None)


def test_a_pod_awaits_its_sandbox_only_from_getting_a_node_until_it_has_one():
    watched = Watched()
    assert not awaits_sandbox(watched.seen())
    watched.status.unschedulable()
    assert not awaits_sandbox(watched.seen())
    watched.status.scheduled()
    assert awaits_sandbox(watched.seen())
    watched.status.running()
    assert not awaits_sandbox(watched.seen())
