"""Jobs that cannot take work: which are named, and which are replaced."""

import msgspec
import pytest

from jobtide.api.status import timestamp
from jobtide.scaledjob.kube.pods import PodObject
from jobtide.scaledjob.planner.decision import Deletion
from jobtide.scaledjob.planner.jobs import Stuck
from jobtide.scaledjob.planner.stuck import still_warranted
from tests.scaledjob.planner.kit import NOW, decide, deletions, job, pod, scaled_job, total

IDLE = total(0)


def deployed(**spec):
    return scaled_job(image="worker:2", generation=2, **spec)


def stuck_pod(since_s, reason="ImagePull"):
    return pod("Pending", stuck=Stuck(reason, "no such tag", NOW - since_s))


@pytest.mark.parametrize(
    ("subject", "existing", "replaced", "recheck_in_s"),
    [
        pytest.param(deployed(), job(stuck_pod(60)), True, None, id="outdated for a minute"),
        pytest.param(deployed(), job(stuck_pod(45)), False, 15, id="not yet a minute"),
        pytest.param(deployed(), job(pod("Pending"), age=60), True, None, id="only slow"),
        pytest.param(deployed(), job(pod("Pending"), age=5), False, 55, id="about to start"),
        pytest.param(deployed(), job(pod("Pending", started=True)), False, None, id="initialising"),
        pytest.param(deployed(), job(suspended=True), False, None, id="suspended"),
        pytest.param(deployed(), job(stuck_pod(90), pod()), False, None, id="another pod works"),
        pytest.param(scaled_job(), job(stuck_pod(9000)), False, None, id="current"),
    ],
)
def test_a_gradual_rollout_replaces_only_outdated_jobs_that_cannot_start(
    subject, existing, replaced, recheck_in_s
):
    decided = decide(subject, IDLE, jobs=[existing])
    assert deletions(decided) == [(existing, "stuck")] * replaced
    assert decided.recheck_at == (recheck_in_s and NOW + recheck_in_s)


@pytest.mark.parametrize("strategy", ["default", "exact"])
@pytest.mark.parametrize(
    ("existing", "replaced", "recheck_in_s"),
    [
        pytest.param(job(pod("Pending"), age=600), True, None, id="at the deadline"),
        pytest.param(job(age=600), True, None, id="with no pod"),
        pytest.param(job(pod("Pending"), age=590), False, 10, id="before it"),
        pytest.param(job(pod(), age=900), False, None, id="running"),
        pytest.param(job(pod("Pending", started=True), age=900), False, None, id="initialising"),
        pytest.param(job(pod("Pending"), age=900, failed=1), False, None, id="retrying"),
        pytest.param(job(age=900, suspended=True), False, None, id="suspended"),
        pytest.param(
            job(age=900, resumed_at=NOW - 100), False, 500, id="timed from its resumption"
        ),
    ],
)
def test_start_deadline_replaces_jobs_that_never_started(
    strategy, existing, replaced, recheck_in_s
):
    subject = scaled_job(strategy, scaling={"startDeadline": "10m"})
    decided = decide(subject, total(1), jobs=[existing])
    assert deletions(decided) == [(existing, "stuck")] * replaced
    assert decided.recheck_at == (recheck_in_s and NOW + recheck_in_s)


def test_stuck_jobs_are_named_with_their_reasons_and_suspended_ones_are_not():
    refused = Stuck("PodRefused", "violates PodSecurity", NOW)
    jobs = [job(stuck_pod(5)), job(stuck_pod(5, "Unschedulable")), job(stuck=refused)]
    waiting_for_quota = job(stuck=refused, suspended=True)
    decided = decide(scaled_job(), total(4), jobs=[*jobs, waiting_for_quota])
    assert [(name, stuck.reason) for name, stuck in decided.stuck] == [
        (jobs[0].name, "ImagePull"),
        (jobs[2].name, "PodRefused"),
    ]
    assert [name for name, _ in decided.waiting] == [jobs[1].name, waiting_for_quota.name]
    assert (decided.slots.starting, tuple(decided.create)) == (4, ())


@pytest.mark.parametrize(
    "subject",
    [deployed(), scaled_job(scaling={"startDeadline": "5m"})],
    ids=["old", "late"],
)
def test_a_failed_pull_after_long_init_containers_gets_its_minute(subject):
    began = timestamp(NOW - 600)
    status = {
        "startTime": began,
        "initContainerStatuses": [{"state": {"terminated": {"startedAt": began}}}],
        "containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}],
    }
    metadata = {"name": "p", "uid": "p", "creationTimestamp": began}
    found = msgspec.convert({"metadata": metadata, "status": status}, PodObject)
    for failing_s, replaced in ((0, False), (59, False), (61, True)):
        before, _ = found.judge(NOW - failing_s)
        slow = job(*found.judge(NOW, before)[0].values(), age=600)
        assert deletions(decide(subject, IDLE, jobs=[slow])) == [(slow, "stuck")] * replaced


LOOP = Stuck("CrashLoop", "container worker keeps ending with exit code 1", NOW - 5)
OVERDUE = Stuck("NodeLost", "node a has not confirmed the end of pod b", NOW - 300)
GROUPS = ["keda.sh", "jobtide.sh"]
STRATEGIES = ["default", "accurate", "eager", "exact"]


def crashed():
    return pod(running_since=None, restarts=2, stuck=LOOP)


def lost():
    return pod("Failed", terminating=True, lost=True, stuck=OVERDUE)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("existing", "replaced"),
    [
        pytest.param(job(crashed()), True, id="between two runs"),
        pytest.param(job(crashed(), crashed(), pod("Pending")), True, id="no pod works"),
        pytest.param(job(pod("Failed"), failed=2, stuck=LOOP), True, id="between two pods"),
        pytest.param(job(pod(restarts=2, stuck=LOOP)), False, id="running again"),
        pytest.param(job(pod(), failed=2, stuck=LOOP), False, id="in a new pod"),
        pytest.param(job(pod(running_since=None, restarts=1)), False, id="one crash"),
        pytest.param(job(crashed(), pod()), False, id="another pod works"),
        pytest.param(job(crashed(), pod("Pending", started=True)), False, id="or initialises"),
        pytest.param(job(pod("Pending", started=True, stuck=LOOP)), False, id="an init runs again"),
        pytest.param(job(crashed(), suspended=True), False, id="suspended"),
        pytest.param(job(crashed(), inherited=True), False, id="a namesake's"),
        pytest.param(job(crashed(), of=deployed()), False, id="current"),
        pytest.param(
            job(pod(exited=True, stuck=Stuck("WorkerExited", "", 0))), False, id="a sidecar is left"
        ),
    ],
)
def test_an_outdated_crash_loop_is_replaced_while_no_worker_runs(strategy, existing, replaced):
    subject = scaled_job(strategy, image="worker:2", generation=2)
    assert deletions(decide(subject, IDLE, jobs=[existing])) == [(existing, "crashing")] * replaced


def test_a_start_deadline_leaves_a_crash_loop_to_its_backoff_limit():
    subject = scaled_job(scaling={"startDeadline": "10s"})
    assert not decide(subject, IDLE, jobs=[job(crashed())]).delete


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("existing", "deleted"),
    [
        pytest.param(job(lost()), True, id="lost"),
        pytest.param(job(pod("Succeeded"), lost()), True, id="the others have ended"),
        pytest.param(job(pod(terminating=True, stuck=OVERDUE)), False, id="only overdue"),
        pytest.param(job(lost(), pod()), False, id="another pod is live"),
        pytest.param(job(lost(), suspended=True), False, id="suspended"),
        pytest.param(job(lost(), inherited=True), False, id="a namesake's"),
        pytest.param(job(pod(terminating=True, stuck=OVERDUE), deleted=True), False, id="deleted"),
    ],
)
def test_a_job_on_a_dead_node_is_named_and_then_deleted(group, strategy, existing, deleted):
    decided = decide(scaled_job(strategy, group=group), IDLE, jobs=[existing])
    assert deletions(decided) == [(existing, "lost")] * deleted
    assert decided.stuck == ((existing.name, OVERDUE),)


@pytest.mark.parametrize("flag", ["may_create", "may_roll_out"])
def test_a_lost_job_does_not_wait_for_a_template_to_be_proved(flag):
    existing, subject = job(lost()), deployed(rollout={"strategy": "immediate"})
    decided = decide(subject, IDLE, jobs=[existing], **{flag: False})
    assert deletions(decided) == [(existing, "lost")]


@pytest.mark.parametrize(
    ("reason", "pods", "warranted"),
    [
        ("stuck", [stuck_pod(90)], True),
        ("stuck", [], True),
        ("stuck", [crashed()], False),
        ("crashing", [crashed()], True),
        ("crashing", [pod(restarts=2, stuck=LOOP)], False),
        ("crashing", [crashed(), pod()], False),
        ("lost", [lost()], True),
        ("lost", [lost(), pod("Pending")], False),
        ("lost", [], False),
    ],
)
def test_a_fresh_read_must_bear_a_deletion_out(reason, pods, warranted):
    deletion = Deletion(job(), reason)
    assert deletion.needs_fresh_pods
    assert still_warranted(deletion, pods) == warranted
