"""Waiting for capacity is no fault, and Jobs that wait in vain are withdrawn."""

import random

import pytest
from msgspec.structs import replace

from jobtide.scaledjob.planner.decision import Deletion
from jobtide.scaledjob.planner.jobs import Stuck
from jobtide.scaledjob.planner.stuck import still_warranted
from tests.scaledjob.planner.kit import (
    NOW,
    Planner,
    decide,
    deletions,
    job,
    pod,
    running,
    scaled_job,
    total,
    waiting,
)

STRATEGIES = ["exact", "default", "accurate", "eager", "custom"]
NO_GPU = Stuck("Unschedulable", "0/3 nodes are available: 3 Insufficient nvidia.com/gpu.", NOW - 90)
QUOTA = (
    'pods "work-1-x" is forbidden: exceeded quota: team, requested: pods=1,requests.memory={},'
    " used: pods=2,requests.memory=1Gi, limited: pods=2,requests.memory=2Gi"
)


def unplaced(stuck=NO_GPU, **fields):
    return pod("Pending", has_node=False, stuck=stuck, **fields)


def in_line(count, **fields):
    """Oldest first."""
    return [job(unplaced(), age=100 - n, **fields) for n in range(count)]


def refused(message):
    return job(stuck=Stuck("PodRefused", message, NOW - 90))


def subject_of(strategy="exact", **spec):
    halves = {"customScalingRunningJobPercentage": "1"} if strategy == "custom" else {}
    return scaled_job(strategy, scaling=halves, **spec)


WAITING = [
    pytest.param(job(unplaced()), "Node", id="no node"),
    pytest.param(job(unplaced(None, gated=True)), "Admission", id="scheduling gates"),
    pytest.param(refused(QUOTA.format("1500Mi")), "Admission", id="a quota that is full"),
    pytest.param(refused(QUOTA[:90]), "Admission", id="a refusal that was cut short"),
]


@pytest.mark.parametrize(
    ("held", "reason"), [*WAITING, pytest.param(job(suspended=True), "Admission", id="suspended")]
)
def test_a_job_that_waits_is_not_stuck_and_keeps_its_claim(held, reason):
    planner = Planner(scaled_job())
    for after in (0, 3600):
        decided = planner(waiting(1), jobs=[held], after=after)
        assert [(name, wait.reason) for name, wait in decided.waiting] == [(held.name, reason)]
        assert (decided.stuck, len(decided.create), decided.delete) == ((), 0, ())


@pytest.mark.parametrize(
    "held",
    [
        pytest.param(refused(QUOTA.format("3Gi")), id="larger than the whole quota"),
        pytest.param(refused("failed quota: team: must specify limits.cpu"), id="no limits"),
        pytest.param(
            job(unplaced(replace(NO_GPU, message='0/3: persistentvolumeclaim "a" not found.'))),
            id="a missing volume claim",
        ),
    ],
)
def test_what_no_wait_will_mend_is_stuck(held):
    decided = decide(scaled_job(), waiting(1), jobs=[held])
    assert ([name for name, _ in decided.stuck], decided.waiting) == ([held.name], ())


def test_a_pod_that_waits_does_not_hide_one_that_is_stuck():
    no_image = Stuck("ImagePull", "cannot pull", NOW)
    both = job(unplaced(), pod("Pending", stuck=no_image), parallelism=2)
    assert decide(scaled_job(), waiting(1), jobs=[both]).stuck == ((both.name, no_image),)


@pytest.mark.parametrize(("held", "_"), WAITING)
def test_a_deadline_or_a_deploy_still_replaces_it(held, _):
    hurried = scaled_job(scaling={"startDeadline": "80s"})
    for subject in (hurried, replace(scaled_job(), revision="new", generation=2)):
        assert deletions(decide(subject, waiting(1), jobs=[held])) == [(held, "stuck")]


def withdrawn(subject, *readings, jobs):
    """What goes when these readings have stood for a while."""
    planner = Planner(subject)
    assert not any(planner(*readings, jobs=jobs, after=after).delete for after in (0, 29))
    decided = planner(*readings, jobs=jobs, after=30)
    assert all(reason == "surplus" for _, reason in deletions(decided))
    return [each for each, _ in deletions(decided)]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("count", [waiting, total])
@pytest.mark.parametrize("spares", [0, 2])
def test_when_the_backlog_goes_all_but_the_spares_do_youngest_first(strategy, count, spares):
    jobs = in_line(6)
    subject = subject_of(strategy, minReplicaCount=spares)
    assert withdrawn(subject, count(0), jobs=jobs) == jobs[spares:][::-1]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_spares_that_run_are_enough(strategy):
    jobs = in_line(3)
    subject = subject_of(strategy, minReplicaCount=2)
    assert withdrawn(subject, waiting(0), jobs=[*running(2), *jobs]) == jobs[::-1]


@pytest.mark.parametrize("strategy", ["exact", "default", "accurate", "custom"])
@pytest.mark.parametrize("reading", [waiting(2), total(2), waiting(7, 5), total(2, level=True)])
def test_a_backlog_that_shrinks_keeps_its_jobs(strategy, reading):
    jobs = in_line(6)
    assert withdrawn(subject_of(strategy), reading, jobs=jobs) == jobs[2:][::-1]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("count", [waiting, total])
def test_work_that_has_fallen_to_the_activation_value_keeps_its_jobs(strategy, count):
    jobs = in_line(6)
    assert withdrawn(subject_of(strategy), count(4, active=False), jobs=jobs) == jobs[4:][::-1]


def test_eager_keeps_what_it_would_make_again():
    assert not withdrawn(subject_of("eager", maxReplicaCount=20), waiting(1), jobs=in_line(6))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("reading", [waiting(3), total(6), total(3, includes_held=None)])
def test_jobs_stay_for_waiting_work_though_the_strategy_takes_running_ones_off(strategy, reading):
    jobs = [*running(3), *in_line(3)]
    assert not withdrawn(subject_of(strategy), reading, jobs=jobs)


def test_a_job_that_cannot_pull_its_image_does_not_stand_in_for_one_that_waits():
    broken = job(pod("Pending", stuck=Stuck("ImagePull", "cannot pull", NOW)))
    assert not withdrawn(subject_of(), waiting(1), jobs=[broken, *in_line(1)])


@pytest.mark.parametrize(
    "kept",
    [
        pytest.param(job(pod("Pending")), id="it has a node"),
        pytest.param(job(pod("Pending"), unplaced(), parallelism=2), id="one of its pods has"),
        pytest.param(job(unplaced(), failed=1), id="it had one"),
        pytest.param(job(suspended=True), id="suspended"),
        pytest.param(job(unplaced(), manual=True), id="started by hand"),
        pytest.param(job(unplaced(), inherited=True), id="inherited"),
        pytest.param(job(lookup_error="pods are forbidden"), id="its pods cannot be seen"),
        pytest.param(job(uid=""), id="not confirmed"),
    ],
)
def test_some_jobs_are_never_withdrawn(kept):
    others = [job(unplaced(None, gated=True)), refused(QUOTA.format("1Gi"))]
    assert set(withdrawn(subject_of(), waiting(0), jobs=[kept, *others])) == set(others)


def test_nothing_is_withdrawn_while_paused_or_while_a_trigger_is_unknown():
    assert not withdrawn(replace(subject_of(), paused=True), waiting(0), jobs=in_line(2))
    assert not withdrawn(subject_of(triggers=2), waiting(0), None, jobs=in_line(2))


def test_the_job_of_a_window_that_has_closed_still_gets_its_run():
    subject = subject_of()
    nightly = replace(subject, triggers=(replace(subject.triggers[0], once_per_window=True),))
    assert not withdrawn(nightly, total(0, level=True), jobs=in_line(1))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("blip", [waiting(2), None])
def test_a_flicker_or_a_failed_read_starts_the_settling_time_again(strategy, blip):
    planner, jobs = Planner(subject_of(strategy)), in_line(2)
    for after in range(0, 200, 10):
        assert not planner(waiting(0) if after % 40 else blip, jobs=jobs, after=after).delete
    assert len(planner(waiting(0), jobs=jobs, after=200).delete) == 2


def test_a_count_that_lags_gets_as_much_longer():
    planner, jobs, reading = Planner(subject_of()), in_line(1), waiting(0, stale_s=60)
    assert planner(reading, jobs=jobs).recheck_at == NOW + 90
    assert not planner(reading, jobs=jobs, after=89).delete
    assert planner(reading, jobs=jobs, after=90).delete


def test_a_later_fall_has_its_own_settling_time():
    planner, jobs = Planner(subject_of()), in_line(6)
    planner(waiting(4), jobs=jobs)
    planner(waiting(0), jobs=jobs, after=20)
    assert len(planner(waiting(0), jobs=jobs, after=30).delete) == 2
    assert not planner(waiting(0), jobs=jobs[:4], after=49).delete
    assert len(planner(waiting(0), jobs=jobs[:4], after=50).delete) == 4


def test_a_pod_that_has_got_a_node_by_the_fresh_read_is_kept():
    deletion = Deletion(job(unplaced()), "surplus")
    assert deletion.needs_fresh_pods
    assert still_warranted(deletion, [unplaced()])
    assert not still_warranted(deletion, [pod("Pending")])


@pytest.mark.parametrize("seed", range(150))
def test_under_steady_counts_nothing_is_made_after_a_withdrawal(seed):
    rng = random.Random(seed)
    scaling = {"multipleScalersCalculation": rng.choice(["max", "min", "avg", "sum"])}
    if (strategy := rng.choice(STRATEGIES)) == "custom":
        scaling["customScalingQueueLengthDeduction"] = rng.randrange(3)
        scaling["customScalingRunningJobPercentage"] = rng.choice(["0", "0.5", "1"])
    limits = {"minReplicaCount": rng.randrange(3), "maxReplicaCount": rng.randrange(3, 14)}
    planner = Planner(scaled_job(strategy, triggers=2, scaling=scaling, **limits))
    readings = [rng.choice([waiting, total])(rng.randrange(5), rng.choice([1, 2])) for _ in "ab"]
    jobs, withdrew = [*running(rng.randrange(3)), *in_line(rng.randrange(12))], False
    for after in range(0, 300, 10):
        decided = planner(*readings, jobs=jobs, after=after)
        assert not (withdrew and decided.create)
        gone = [each for each, _ in deletions(decided)]
        withdrew |= bool(gone)
        jobs = [each for each in jobs if each not in gone]
        jobs += [job(unplaced(), age=-after) for _ in decided.create]
