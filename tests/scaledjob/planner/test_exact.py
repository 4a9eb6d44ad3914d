"""Single decisions of `exact`. `tests/tools/simulate` follows it over time."""

import pytest
from msgspec.structs import replace

from jobtide.api.groups import SILENT_ANNOTATION, SPARED_ANNOTATION
from jobtide.scaledjob.planner.jobs import Stuck
from tests.scaledjob.planner.kit import (
    NOW,
    Planner,
    decide,
    finished,
    job,
    pending,
    pod,
    running,
    scaled_job,
    total,
    waiting,
)


@pytest.mark.parametrize(
    ("reading", "jobs", "made"),
    [
        pytest.param(total(10), running(4) + pending(3), 3, id="a total less all slots"),
        pytest.param(total(11, 5), running(2), 1, id="a total rounds up"),
        pytest.param(total(0.9, 0.3), [], 3, id="rounding errors add nothing"),
        pytest.param(waiting(10), running(4) + pending(3), 7, id="waiting less starting"),
        pytest.param(waiting(3), running(2, age=29), 1, id="a pod within its grace is starting"),
        pytest.param(waiting(3), running(2, age=30), 3, id="one past it is not"),
        pytest.param(waiting(3, held=2), running(2, age=5), 3, id="held work shows takes"),
        pytest.param(waiting(2), [job(suspended=True, age=9000)], 1, id="suspended is starting"),
        pytest.param(waiting(2), [job(uid="")], 1, id="so is a create with no reply"),
        pytest.param(waiting(1), [job(pod("Failed"), failed=1)], 0, id="and a Job that will retry"),
        pytest.param(waiting(3, active=False), [], 0, id="below the activation value"),
        pytest.param(total(0, waiting=2, held=0), [], 2, id="a count of held work alone"),
    ],
)
def test_from_a_count_to_jobs_with_no_memory(reading, jobs, made):
    assert len(decide(scaled_job(), reading, jobs=jobs).create) == made


@pytest.mark.parametrize(
    ("setting", "known", "made"),
    [
        pytest.param(None, None, 0, id="it does not guess"),
        pytest.param("true", None, 1, id="the user says it does"),
        pytest.param("false", None, 3, id="the user says it does not"),
        pytest.param("true", False, 1, id="a list whose items stay"),
        pytest.param("false", True, 3, id="workers that delete first"),
    ],
)
def test_includes_held(setting, known, made):
    reading = total(3, includes_held=known, waiting=3 if known is False else None)
    subject = scaled_job(trigger={"includesHeld": setting})
    assert len(decide(subject, reading, jobs=running(2)).create) == made


@pytest.mark.parametrize(
    ("later", "made"),
    [
        pytest.param(waiting(2), 0, id="no evidence"),
        pytest.param(waiting(2, taken=8), 1, id="a counter shows what an arrival hid"),
        pytest.param(waiting(2, held=1), 1, id="so does held work"),
        pytest.param(waiting(2, taken=0), 0, id="a counter that was reset shows nothing"),
    ],
)
def test_evidence_of_a_take_ends_a_start(later, made):
    planner, jobs = Planner(scaled_job()), running(2, age=1)
    assert not planner(waiting(2, taken=7), jobs=jobs).create
    assert len(planner(later, jobs=jobs, after=1).create) == made


def test_no_job_stays_starting_beyond_what_waits():
    planner, jobs = Planner(scaled_job()), running(3, age=1)
    planner(waiting(0), jobs=jobs)
    assert len(planner(waiting(2), jobs=jobs, after=1).create) == 2


@pytest.mark.parametrize(("ready_s", "made"), [(None, 0), (29, 0), (30, 1)])
def test_pending_pod_conditions_delay_the_grace(ready_s, made):
    conditions = () if ready_s is None else (("Ready", NOW - ready_s),)
    subject = scaled_job(scaling={"pendingPodConditions": ["Ready"]})
    jobs = [job(pod(age=500, conditions=conditions))]
    assert len(decide(subject, waiting(1), jobs=jobs).create) == made


@pytest.mark.parametrize(
    ("reading", "jobs", "in_s"),
    [
        pytest.param(waiting(1), running(age=10), 0.25, id="soon, while a take could be missed"),
        pytest.param(waiting(1, taken=0), running(age=10), 5, id="with a counter, to mark it"),
        pytest.param(waiting(1, taken=0), running(age=20, silent=True), 10, id="then at the grace"),
        pytest.param(waiting(1), pending(), None, id="not for a pending pod"),
    ],
)
def test_when_it_reads_again(reading, jobs, in_s):
    assert decide(scaled_job(), reading, jobs=jobs).recheck_at == (in_s and NOW + in_s)


@pytest.mark.parametrize("restart", [False, True])
def test_a_reading_that_may_predate_a_jobs_end_does_not_replace_it(restart):
    planner, done = Planner(scaled_job(trigger={"staleness": "60s"})), finished(ran=100)
    if not restart:
        planner(total(1), jobs=[replace(done, outcome=None, pods=(pod(),))], after=-1)
    decided = planner(total(1), jobs=[done])
    assert decided.reason == (
        "the count is 1, which at 1 per Job needs 1 Job; 1 Job that has ended may be in the count"
    )
    assert (tuple(decided.create), decided.recheck_at) == ((), NOW + 60)
    assert len(planner(total(1), jobs=[done], after=60).create) == 1


def test_a_level_replaces_an_ended_job_at_once():
    planner, level = Planner(scaled_job()), total(1, level=True, stale_s=60)
    planner(level, jobs=running())
    assert len(planner(level, after=1).create) == 1


@pytest.mark.parametrize(
    ("calculation", "readings", "jobs", "askers"),
    [
        ("sum", (waiting(2), waiting(1)), [], "aab"),
        ("sum", (waiting(2), waiting(1)), pending(2, trigger="a"), "b"),
        ("sum", (total(2), total(8, 4)), running(1, trigger="b"), "aab"),
        ("max", (waiting(0), waiting(2)), [], "bb"),
        ("min", (total(5), total(1)), [], "b"),
    ],
)
def test_each_job_names_the_trigger_that_asked(calculation, readings, jobs, askers):
    subject = scaled_job(triggers=2, scaling={"multipleScalersCalculation": calculation})
    assert "".join(sorted(decide(subject, *readings, jobs=jobs).create)) == askers


def test_no_trigger_asks_for_a_spare_worker_or_under_another_strategy():
    assert tuple(decide(scaled_job(minReplicaCount=1), waiting(1)).create) == ("a", "")
    assert tuple(decide(scaled_job("default"), waiting(1)).create) == ("",)


def named(name, *, age=1, **fields):
    return job(pod(age=age, name=name, **fields), age=age)


@pytest.mark.parametrize(
    ("holder", "busy"),
    [
        ("work-1-abcde", True),
        ("celery@work-1-abcde", True),
        ("work-1-abcde-4242", True),
        ("10.0.0.7", True),
        ("10.0.0.70", False),
        ("work-1-abcdef", False),
        ("rework-1-abcde", False),
    ],
)
def test_a_holder_is_matched_to_a_pod_by_name_or_address(holder, busy):
    first, second = named("work-2-fghij", age=9), named("work-1-abcde", address="10.0.0.7")
    reading = waiting(1, held=1, holders=frozenset([holder]))
    assert decide(scaled_job(), reading, jobs=[first, second]).busy == (second.name,) * busy


def test_no_job_is_called_busy_where_no_trigger_gives_names():
    assert decide(scaled_job(), waiting(1, held=1), jobs=running()).busy is None


@pytest.mark.parametrize("late", [False, True], ids=["with the take", "a reading later"])
def test_a_name_puts_a_take_down_to_the_right_pod(late):
    planner, jobs = Planner(scaled_job()), [named("old", age=9), named("young")]
    nobody, young = frozenset(), frozenset(["young"])
    planner(waiting(2, held=0, holders=nobody), jobs=jobs)
    planner(waiting(1, held=1, holders=nobody if late else young), jobs=jobs, after=1)
    assert not planner(waiting(1, held=1, holders=young), jobs=jobs, after=2).create
    decided = planner(waiting(1, held=1, holders=young), jobs=jobs, after=40)
    assert [name for name, _ in decided.stuck] == [jobs[0].name]


@pytest.mark.parametrize(
    ("holders", "jobs", "made"),
    [
        pytest.param(["dead"], [], 2, id="no pod is live"),
        pytest.param(None, [], 2, id="even with no names"),
        pytest.param(["dead"], pending(2), 0, id="Jobs are on their way"),
        pytest.param(["some-uuid"], running(2), 0, id="live pods may be the holders"),
        pytest.param(["w"], [named("w")], 0, id="a live pod holds both"),
        pytest.param(["w", "dead"], [named("w")], 1, id="the live pod is known to hold its own"),
    ],
)
def test_held_work_that_only_a_worker_can_reclaim_gets_jobs(holders, jobs, made):
    names = holders and frozenset(holders)
    reading = total(2, waiting=0, held=2, holders=names, needs_reclaim=True)
    assert len(decide(scaled_job(), reading, jobs=jobs).create) == made


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"stuck": Stuck("CrashLoop", "", 0), "running_since": None}, id="down"),
        pytest.param({"stuck": Stuck("CrashLoop", "", 0)}, id="up between two crashes"),
        pytest.param({"started": False, "running_since": None}, id="only a sidecar runs"),
        pytest.param({"terminating": True}, id="being deleted"),
    ],
)
def test_a_job_that_cannot_take_keeps_its_claim_and_earns_no_probe(fields):
    planner, jobs = Planner(scaled_job()), [job(pod(**fields)) for _ in range(5)]
    assert not any(planner(waiting(5), jobs=jobs, after=after).create for after in (0, 130, 9000))


def test_a_worker_that_runs_beside_a_stuck_sidecar_can_take():
    planner, jobs = Planner(scaled_job()), [job(pod(age=1, stuck=Stuck("ImagePull", "", 0)))]
    planner(waiting(1, taken=0), jobs=jobs)
    assert len(planner(waiting(1, taken=1), jobs=jobs, after=1).create) == 1


def test_a_worker_that_starts_again_has_its_claim_back():
    planner, first = Planner(scaled_job()), pod(age=1)
    crashed = job(first)
    planner(waiting(1), jobs=[crashed])
    planner(waiting(0), jobs=[crashed], after=1)
    again = replace(crashed, pods=(replace(first, restarts=1, running_since=None),))
    assert not planner(waiting(1), jobs=[again], after=2).create


def test_a_job_whose_pod_is_lost_has_no_claim():
    lost = job(pod("Failed", lost=True), inherited=True)
    planner = Planner(scaled_job())
    planner(waiting(0), jobs=[lost])
    assert len(planner(waiting(1), jobs=[lost], after=1).create) == 1


@pytest.mark.parametrize("age", [100, 5])
def test_a_write_to_an_empty_list_replaces_a_spare(age):
    planner, jobs = Planner(scaled_job(minReplicaCount=1)), running(age=age)
    planner(waiting(0, taken=0, hints=0), jobs=jobs)
    decided = planner(waiting(0, taken=0, hints=1), jobs=jobs, after=1)
    # Until it has booted, that is only a hint.
    assert (len(decided.create), "as a probe" in decided.reason) == (1, age < 30)


def test_a_silent_mark_shares_a_write_with_the_marks_of_a_rollout():
    subject = scaled_job(image="worker:2", generation=2)
    [mark] = decide(subject, waiting(1), jobs=running(age=20)).annotate
    assert mark.values.keys() >= {SILENT_ANNOTATION, SPARED_ANNOTATION}


def test_a_trigger_that_fails_after_a_fall_asks_for_no_recheck():
    planner = Planner(scaled_job())
    planner(waiting(5, stale_s=60), may_create=False)
    assert planner(waiting(0, stale_s=60), after=1, may_create=False).recheck_at == NOW + 4
    assert planner(None, after=2).recheck_at is None


def test_hints_do_not_pile_up_while_another_trigger_fails():
    planner = Planner(scaled_job(triggers=2))
    for count in range(50):
        planner(waiting(0, taken=0, hints=count), None, after=count)
    assert planner.memory.exact_strategy.ledger.probes.hints == ()


@pytest.mark.parametrize(("exited", "made"), [(False, 0), (True, 1)])
def test_a_count_of_unfinished_work_caps_only_the_jobs_that_could_take_it(exited, made):
    reading = waiting(1, held=0, held_until_done=True)
    assert len(decide(scaled_job(), reading, jobs=[job(pod(exited=exited))]).create) == made


def test_the_job_that_could_be_hung_is_the_same_whenever_its_pod_was_first_seen():
    first, second = job(pod(age=1), age=9), job(pod(age=2), age=8)
    assert decide(scaled_job(), total(2), jobs=[second, first]).unproven == first.name
