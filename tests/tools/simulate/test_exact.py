"""`exact` over time, for each way in which a queue reports and a worker behaves."""

from collections import Counter

import pytest
from msgspec.structs import replace

from jobtide.tools.simulate.arrivals import bursts, stream
from tests.support.manifests import redis_trigger
from tests.tools.simulate.kit import EVIDENCE, START_S, STREAM, WAVES, Trial, gauge, scaled_job

AT_ONCE_S = START_S + 1.1
"""With a poll."""

every_evidence = pytest.mark.parametrize("evidence", EVIDENCE)
sure_evidence = pytest.mark.parametrize(
    "evidence", ["tracked", "total", "split", "counter", "named"]
)


@every_evidence
@pytest.mark.parametrize("work_s", [(0.2, 2), (5, 20), (60, 90)], ids=str)
@pytest.mark.parametrize("status_lag_s", [0, 1.5])
def test_each_message_of_a_wave_gets_one_job_at_once(evidence, work_s, status_lag_s):
    trial = Trial(WAVES, gauge(evidence), work_s=work_s)
    trial.cluster.status_lag_s = status_lag_s
    trial.until(150)
    assert (trial.jobs, trial.done) == (36, 36)
    assert trial.wait(0.9) <= AT_ONCE_S
    assert not trial.slowed
    assert not trial.warnings


@sure_evidence
@pytest.mark.parametrize("work_s", [(0.2, 2), (5, 20)], ids=str)
def test_each_message_of_a_stream_gets_one_job_while_others_end(evidence, work_s):
    trial = Trial(STREAM, gauge(evidence), work_s=work_s).until(100)
    assert (trial.jobs, trial.done) == (60, 60)
    assert trial.wait() <= START_S + 3


@every_evidence
def test_a_slow_starter_within_its_grace_gets_no_duplicate(evidence):
    trial = Trial(WAVES, gauge(evidence), pending_s=(2, 90), boot_s=(5, 28)).until(240)
    assert (trial.jobs, trial.done) == (36, 36)


@pytest.mark.parametrize(("grace", "jobs"), [("30s", 4), ("1m", 3)])
def test_a_boot_longer_than_the_grace_costs_a_probe(grace, jobs):
    job = scaled_job(scaling={"startupGrace": grace})
    assert Trial([0, 0, 0], job=job, boot_s=(45, 45)).until(200).jobs == jobs


def test_a_push_is_acted_on_between_polls():
    trial = Trial([100, 200.5], job=scaled_job(pollingInterval=3600)).until(300)
    assert trial.created_at == pytest.approx([100, 200.5], abs=0.05)


@every_evidence
def test_a_freed_slot_is_filled_between_polls(evidence):
    job = scaled_job(pollingInterval=3600, maxReplicaCount=2)
    trial = Trial([], gauge(evidence), job, boot_s=(3, 3), work_s=(10, 10))
    trial.send([0] * 6)
    trial.clock.at(1, trial.operator.restart)
    trial.until(55)
    assert (trial.jobs, trial.done, trial.cluster.peak) == (6, 6, 2)


@every_evidence
def test_a_target_of_four_gives_one_job_to_four_messages(evidence):
    trial = Trial(WAVES, gauge(evidence, target=4), batch=4).until(120)
    assert (trial.jobs, trial.done) == (9, 36)
    assert trial.wait() <= AT_ONCE_S


@every_evidence
def test_workers_that_take_less_than_the_target_still_empty_the_queue(evidence):
    trial = Trial([0] * 12, gauge(evidence, target=4), work_s=(10, 10)).until(300)
    assert (trial.jobs, trial.done) == (12, 12)


@every_evidence
@pytest.mark.parametrize(
    ("job_spec", "longest_wait_s"),
    [
        pytest.param({"parallelism": 3}, AT_ONCE_S, id="three pods at once"),
        pytest.param({"parallelism": 3, "completions": 3}, AT_ONCE_S, id="three of three"),
        pytest.param({"completions": 3}, 3 * START_S + 2 * 11 + 1, id="three in turn"),
    ],
)
def test_the_pods_of_a_job_share_its_messages(evidence, job_spec, longest_wait_s):
    job = scaled_job(jobTargetRef=job_spec)
    trial = Trial(bursts(12, 2, 60), gauge(evidence, target=3), job, work_s=(10, 10)).until(130)
    assert (trial.jobs, trial.done) == (8, 24)
    assert trial.wait() <= longest_wait_s


@sure_evidence
@pytest.mark.parametrize("target", [1, 4])
def test_looping_workers_get_no_more_jobs_than_the_target_asks(evidence, target):
    trial = Trial(STREAM, gauge(evidence, target=target), loops=True, work_s=(10, 10)).until(150)
    assert trial.done == 60
    assert trial.jobs <= 60 / target * (1 if target == 1 else 1.25)
    assert trial.wait() <= AT_ONCE_S + (target - 1) * 10


@pytest.mark.parametrize("target", [1, 4])
def test_looping_workers_on_a_sampled_length_are_served_nearly_as_well(target):
    trial = Trial(STREAM, gauge("length", target=target), loops=True, work_s=(10, 10)).until(150)
    assert trial.done == 60
    assert trial.jobs <= 60 / target * (1 if target == 1 else 1.3)
    assert trial.wait(0.95) <= AT_ONCE_S + (target - 1) * 10


@pytest.mark.parametrize("evidence", ["split", "counter"])
def test_a_worker_that_acknowledges_early_blocks_nothing(evidence):
    trial = Trial(WAVES, gauge(evidence), keeps=False, work_s=(600, 600)).until(60)
    assert trial.jobs == 36
    assert trial.wait() <= AT_ONCE_S


def test_work_held_by_a_crashed_stranger_gets_no_job_and_blocks_none():
    trial = Trial(WAVES, gauge("split"))
    trial.queues[0].held = 5
    trial.until(60)
    assert trial.jobs == 36
    assert trial.wait() <= AT_ONCE_S


@pytest.mark.parametrize("evidence", ["length", "total", "split", "counter"])
@pytest.mark.parametrize("work_s", [(5, 15), (100, 200)], ids=str)
def test_a_count_that_lags_a_minute_gives_no_duplicate(evidence, work_s):
    trial = Trial(WAVES, gauge(evidence, lag_s=60, read_gap_s=1), work_s=work_s).until(400)
    assert (trial.jobs, trial.done) == (36, 36)
    assert trial.wait() <= 60 + AT_ONCE_S
    assert not trial.slowed
    assert not trial.warnings


@pytest.mark.parametrize("evidence", ["total", "split", "counter"])
def test_a_stream_that_lags_a_minute_gives_no_duplicate(evidence):
    seen = gauge(evidence, lag_s=60, read_gap_s=1)
    trial = Trial(stream(1, 150, seed=0), seen, work_s=(5, 20)).until(400)
    assert (trial.jobs, trial.done) == (150, 150)
    assert trial.wait(0.9) <= 60 + START_S + 3


@pytest.mark.parametrize("evidence", ["total", "split"])
def test_once_the_count_has_fallen_for_ended_jobs_new_work_does_not_wait_for_the_lag(evidence):
    trial = Trial([0] * 5 + [15] * 10, gauge(evidence), boot_s=(3, 3), work_s=(9, 9)).promise(60)
    trial.send([30] * 5)
    assert trial.until(60).wait() <= AT_ONCE_S + 1
    assert trial.jobs == 20


def test_a_queue_that_proves_fresher_than_its_trigger_promises_is_trusted_sooner():
    def typical_wait(trigger):
        seen = gauge("split", lag_s=1, read_gap_s=1)
        trial = Trial(stream(1, 180, seed=0), seen, scaled_job(trigger), work_s=(5, 20))
        trial.promise(60).until(200)
        assert trial.jobs <= 180
        return trial.wait(0.5)

    assert typical_wait(redis_trigger()) < 15
    assert typical_wait(redis_trigger(staleness="60s")) > 20


@every_evidence
@pytest.mark.parametrize("at", [1, 4, 6, 15, 25.5])
def test_a_restart_adds_no_job_and_delays_by_a_grace_at_most(evidence, at):
    trial = Trial(WAVES, gauge(evidence))
    trial.clock.at(at, trial.operator.restart)
    trial.until(150)
    assert (trial.jobs, trial.done) == (36, 36)
    assert trial.wait() <= 30 + AT_ONCE_S


class Shirkers(Trial):
    """The first two Jobs succeed without looking at the queue."""

    def worker(self, job):
        if job.name not in ("job-1", "job-2"):
            return (yield from super().worker(job))
        yield 4
        return True


@every_evidence
@pytest.mark.parametrize("messages", [1, 2, 6])
def test_a_worker_that_exits_without_taking_strands_nothing(evidence, messages):
    trial = Shirkers([0] * messages, gauge(evidence), work_s=(600, 600)).until(120)
    assert trial.jobs == messages + 2
    # Among others that do take, it looks like a quick worker until their grace is over.
    assert trial.wait() <= (3 * AT_ONCE_S if messages <= 2 else 30 + 2 * AT_ONCE_S)


def two_queues(calculation, first="tracked", second="tracked"):
    triggers = [redis_trigger() | {"name": name} for name in ("a", "b")]
    job = scaled_job(*triggers, scaling={"multipleScalersCalculation": calculation})
    trial = Trial([1] * 6, gauge(first), job, more=[gauge(second)], work_s=(600, 600))
    trial.send([1] * 4 + [20] * 3, queue=1)
    return trial.until(90)


@pytest.mark.parametrize(
    "kinds", [("tracked", "tracked"), ("total", "total"), ("counter", "total")], ids=str
)
def test_summed_triggers_each_get_their_own_jobs(kinds):
    trial = two_queues("sum", *kinds)
    assert Counter(job.trigger for job in trial.cluster.jobs.values()) == {"a": 6, "b": 7}
    assert trial.wait() <= AT_ONCE_S


@pytest.mark.parametrize("calculation", ["max", "avg", "min"])
def test_other_calculations_serve_queues_of_waiting_work_in_turn(calculation):
    trial = two_queues(calculation)
    assert (trial.jobs, trial.untaken) == (13, 0)


@sure_evidence
@pytest.mark.parametrize(("mode", "unfinished"), [("spare", 5), ("floor", 3)])
def test_the_minimum_is_spare_workers_or_a_floor(evidence, mode, unfinished):
    job = scaled_job(minReplicaCount=2, scaling={"minReplicaMode": mode})
    trial = Trial([100] * 3, gauge(evidence), job, blocks=True)
    assert trial.until(99).jobs == 2
    assert trial.until(150).cluster.unfinished == unfinished
    # Of three Jobs that start together, nothing shows which two are the spare ones.
    assert trial.until(400).cluster.unfinished in ((2, 3) if mode == "spare" else (2,))
    assert trial.waits[:2] == [0, 0]


def test_spare_workers_do_not_pile_up_in_a_stream():
    job = scaled_job(minReplicaCount=2)
    trial = Trial(stream(1, 120, seed=0), job=job, blocks=True, work_s=(5, 20)).until(300)
    assert trial.done == 120
    assert 2 <= trial.cluster.unfinished <= 3


@pytest.mark.parametrize(
    ("evidence", "keeps", "fix"),
    [
        pytest.param("total", False, 'set includesHeld: "false"', id="items leave when taken"),
        pytest.param("length", True, 'set includesHeld: "true"', id="items stay until done"),
    ],
)
def test_a_count_that_contradicts_includes_held_is_named_with_the_fix(evidence, keeps, fix):
    trial = Trial([0] * 3, gauge(evidence), keeps=keeps, work_s=(300, 300))
    queue = trial.queues[0]
    if keeps:
        read = queue.read
        queue.read = lambda: replace(read(), count=3, waiting=3, active=True)
    [warning] = trial.until(150).warnings
    assert fix in warning


def test_includes_held_makes_a_list_whose_items_stay_right():
    job = scaled_job(redis_trigger(includesHeld="true"))
    trial = Trial([0] * 3, job=job, keeps=True, work_s=(300, 300))
    read = trial.queues[0].read
    trial.queues[0].read = lambda: replace(read(), count=3, waiting=3, taken=0, active=True)
    trial.until(250)
    assert trial.jobs == 3
    assert not trial.warnings


@every_evidence
@pytest.mark.parametrize("lag_s", [0, 20])
def test_using_a_quiet_plan_again_changes_no_decision(evidence, lag_s, monkeypatch):
    def decisions():
        arrivals, seen = stream(0.1, 400, seed=1), gauge(evidence, lag_s=lag_s)
        job = scaled_job(maxReplicaCount=5)
        trial = Trial(arrivals, seen, job, work_s=(1, 90), failure_rate=0.2).until(700)
        return [(at, plan.create, plan.delete, plan.reason) for at, plan in trial.plans]

    with_reuse = decisions()
    monkeypatch.setattr("jobtide.scaledjob.planner.cache._REUSED_FOR_S", 0)
    assert with_reuse == decisions()
