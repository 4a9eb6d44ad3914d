"""`exact` on a bad day: workers that boot slowly or hang, and counts that mislead."""

import math
from functools import partial

import pytest
from msgspec.structs import replace

from jobtide.tools.simulate.arrivals import stream
from tests.support.manifests import redis_trigger
from tests.tools.simulate.kit import START_S, Trial, gauge, scaled_job

POLLED = scaled_job(pollingInterval=30)
waiting_known = pytest.mark.parametrize(
    "evidence", ["tracked", "length", "split", "counter", "named"]
)


class Hung(Trial):
    """Workers that start before `until_s` run, and never take."""

    until_s = math.inf

    def worker(self, job):
        if self.clock.now < self.until_s:
            yield math.inf
        return (yield from super().worker(job))

    @property
    def plan(self):
        return self.plans[-1][1]


def hung(messages, evidence="tracked", *, until_s=math.inf, **workers):
    trial = Hung([0] * messages, gauge(evidence, read_gap_s=1), POLLED, **workers)
    trial.until_s = until_s
    return trial


@waiting_known
def test_a_boot_of_100_s_costs_two_probes_once(evidence):
    trial = Trial([0] * 10 + [400] * 10, gauge(evidence, read_gap_s=1), POLLED, boot_s=(100, 100))
    assert trial.until(399).jobs == 12
    assert (trial.until(700).jobs, trial.done) == (22, 20)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("rate", [0.2, 1, math.inf], ids=["trickle", "stream", "burst"])
def test_boots_of_40_to_90_s_cost_a_tenth_more_at_most(rate, seed):
    arrivals = [0] * 60 if rate == math.inf else stream(rate, 60 / rate, seed)
    trial = Trial(arrivals, job=POLLED, seed=seed, boot_s=(40, 90)).until(900)
    assert trial.done == 60
    assert trial.jobs <= 66


@waiting_known
def test_workers_that_never_take_get_three_probes_ever_further_apart(evidence):
    trial = hung(10, evidence).until(200)
    assert {why.reason for _, why in trial.plan.stuck} == {"Silent"}
    assert trial.plan.limit.reason == "ProbesUnanswered"
    first, *_ = made_at = trial.until(20_000).created_at
    assert [at - first for at in made_at[10:]] == pytest.approx([32, 92, 212], abs=1.5)
    assert len(trial.plan.stuck) == 13


@pytest.mark.parametrize("every_s", [7, 20, 45, 500])
def test_restarts_forget_no_silence(every_s):
    trial = hung(10)
    for at in range(every_s, 2000, every_s):
        trial.clock.at(at, trial.operator.restart)
    assert trial.until(2000).jobs == 13


def test_a_mark_is_taken_off_a_job_that_takes_work_after_all():
    trial = Trial([0] * 3, job=POLLED, boot_s=(25, 25), work_s=(600, 600))
    assert [job.silent for job in trial.until(20).cluster.jobs.values()] == [True] * 3
    assert [job.silent for job in trial.until(30).cluster.jobs.values()] == [False] * 3


@waiting_known
def test_each_probe_that_takes_work_replaces_a_hung_job_and_widens_the_allowance(evidence):
    trial = hung(10, evidence, until_s=20, work_s=(600, 600)).until(300)
    assert (trial.jobs, trial.untaken, trial.plan.stuck) == (20, 0, ())
    first = trial.created_at[10]
    assert trial.created_at[12] == trial.created_at[11] > first
    assert trial.wait() <= 180


def test_a_new_revision_is_tried_although_three_probes_are_unanswered():
    trial = hung(10, until_s=400).until(400)
    fixed = scaled_job(pollingInterval=30, image="worker:2")
    trial.operator._scaled_job = trial.cluster._scaled_job = replace(fixed, generation=2)
    assert trial.until(500).untaken == 0
    assert trial.jobs == 23


def test_a_job_that_did_work_brings_back_the_allowance():
    trial = hung(5, until_s=400, work_s=(10, 10))
    trial.send([400] * 4)
    assert trial.until(399).jobs == 8
    assert trial.until(700).untaken == 0


@pytest.mark.parametrize("messages", [1, 10])
def test_writes_to_the_same_key_in_another_database_cost_one_probe(messages):
    trial = Trial([0] * messages, job=POLLED, boot_s=(20, 20))
    for n in range(40):
        trial.clock.at(1 + n * 0.45, trial.queues[0].touch)
    assert trial.until(200).jobs == messages + 1


def test_agents_that_idle_for_want_of_a_licence_get_no_probe():
    class OneLicence(Trial):
        def worker(self, job):
            yield 4
            while self.queues[0].held:
                yield 1
            return (yield from super().worker(job))

    seen = gauge("named", held_until_done=True, lag_s=5, read_gap_s=5)
    trial = OneLicence([0] * 4, seen, POLLED, boot_s=(0, 0), work_s=(120, 120))
    assert trial.until(200).jobs == 4
    assert (trial.until(600).jobs, trial.done) == (4, 4)


@pytest.mark.parametrize("evidence", ["length", "split", "counter"])
@pytest.mark.parametrize("at", [16, 20, 30])
def test_one_reply_of_zero_while_pods_boot_costs_nothing(evidence, at):
    trial = Trial([0] * 5, gauge(evidence, read_gap_s=1), POLLED, boot_s=(25, 25)).promise(60)
    queue, read = trial.queues[0], trial.queues[0].read

    def zero():
        queue.read = read
        return replace(read(), count=0, waiting=0, active=False)

    trial.clock.at(at, lambda: setattr(queue, "read", zero))
    trial.clock.at(at, trial.operator.wake)
    assert (trial.until(300).jobs, trial.done) == (5, 5)
    assert queue.read is read


class OneGroup(Trial):
    """As in a FIFO queue, no message is given out while another is held."""

    def worker(self, job):
        queue = self.queues[0]
        yield self._random.uniform(*self.workers.boot_s)
        if not queue.held and (messages := queue.take(1, holder=job.name)):
            yield from self._work(queue, messages)
        return True


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("evidence", "stale_s"), [("split", 0), ("split", 60), ("total", 0)])
def test_one_fifo_group_gets_no_more_jobs_than_under_default(evidence, stale_s, seed):
    def run(strategy):
        job = scaled_job(strategy=strategy, pollingInterval=30)
        seen = replace(gauge(evidence, read_gap_s=1), includes_held=True)
        return OneGroup([0] * 6, seen, job, seed=seed, work_s=(15, 15)).promise(stale_s).until(400)

    exact, default = run("exact"), run("default")
    assert (exact.done, default.jobs) == (6, 21)
    assert exact.jobs <= default.jobs


def test_a_true_count_that_stands_still_is_served_as_fast_as_under_default():
    def done(strategy):
        job = scaled_job(strategy=strategy, maxReplicaCount=5)
        times = {"pending_s": (0.1, 0.1), "boot_s": (0, 0), "work_s": (2, 2)}
        trial = Trial([0] * 1000, gauge("total"), job, **times)
        read = trial.queues[0].read
        trial.queues[0].read = lambda: replace(read(), count=50)
        return trial.until(90).done

    assert done("exact") >= done("default") >= 75


@pytest.mark.parametrize("at", [200, 333, 590])
def test_work_does_not_wait_behind_a_count_that_no_worker_can_take(at):
    """Such as a partition that is never committed, or a message that is not due."""
    trial = Trial([at], gauge("total"), POLLED)
    read = trial.queues[0].read
    trial.queues[0].read = lambda: replace(r := read(), count=r.count + 1, active=True)
    assert trial.until(at).slowed
    assert trial.until(at + 100).wait() <= 30 + START_S


def test_a_level_is_refilled_once_a_poll():
    trial = Trial([], gauge("total"), POLLED, pending_s=(0.1, 0.1), boot_s=(0.5, 0.5))
    read = trial.queues[0].read
    trial.queues[0].read = lambda: replace(read(), count=1, active=True, level=True)
    assert trial.until(200).created_at == [0, *range(15, 200, 30)]
    assert not trial.slowed


class Poisoned(Trial):
    """The first message kills its worker, and goes back to the head of the queue."""

    def _work(self, queue, messages):
        if messages[0] is not self.messages[0]:
            return (yield from super()._work(queue, messages))
        yield 0.2
        queue.release(messages, done=False)
        return False


@pytest.mark.parametrize("seed", range(5))
def test_trials_overlap_while_good_messages_wait_behind_a_poison_one(seed):
    times = {"boot_s": (0, 4), "work_s": (5, 5), "keeps": True}
    trial = Poisoned([0, 100, 100, 100], gauge("length"), POLLED, seed=seed, **times).until(600)
    slowed = [plan for _, plan in trial.plans if plan.create and plan.backoff]
    assert {len(plan.create) for plan in slowed if plan.backlog > 1} == {2}
    assert all("dead-letter" in plan.backoff for plan in slowed)


def test_one_push_to_five_blocked_spares_leaves_ten_running():
    job = scaled_job(minReplicaCount=5, pollingInterval=3600)
    assert Trial([100] * 5, job=job, blocks=True).until(110).cluster.unfinished == 10


@waiting_known
@pytest.mark.parametrize(("messages", "target"), [(10, 3), (100, 5)])
def test_probes_replace_hung_jobs_that_were_to_take_several_messages(evidence, messages, target):
    seen = gauge(evidence, target=target, read_gap_s=1)
    trial = Hung([0] * messages, seen, POLLED, batch=target, work_s=(10, 10))
    trial.until_s = 20
    assert trial.until(400).done == messages
    assert trial.jobs <= 2 * math.ceil(messages / target) + 3


def two_lists(calculation, second, kind=Trial, spec=None, **workers):
    triggers = [redis_trigger() | {"name": name} for name in "ab"]
    job = scaled_job(*triggers, scaling={"multipleScalersCalculation": calculation}, **spec or {})
    return kind([], gauge("tracked"), job, more=[second], **workers)


@pytest.mark.parametrize("calculation", ["max", "min", "avg", "sum"])
def test_probes_replace_hung_jobs_of_several_triggers(calculation):
    trial = two_lists(calculation, gauge("tracked"), Hung, {"pollingInterval": 30})
    trial.until_s = 20
    trial.send([0] * 10)
    trial.send([0] * 10, queue=1)
    assert trial.until(900).untaken == 0


@pytest.mark.parametrize("other", [0, 50], ids=["idle", "active"])
def test_another_trigger_makes_no_healthy_job_wait_for_a_poll(other):
    spec = {"pollingInterval": 3600, "maxReplicaCount": 5}
    trial = two_lists("max", gauge("total"), spec=spec, work_s=(5, 5), keeps=True)
    trial.send([0] * 50)
    trial.send([0] * other, queue=1)
    assert trial.until(300).untaken == 0


def test_answered_probes_do_not_wait_for_a_poll():
    trial = Hung([0] * 10, job=scaled_job(pollingInterval=3600), work_s=(2, 2))
    trial.until_s = 20
    assert trial.until(200).done == 10


@pytest.mark.parametrize(("boot_s", "most"), [(100, 12), (10**6, 13), (20, 10)])
def test_a_pause_forgets_no_claim(boot_s, most):
    trial = Trial([0] * 10, job=POLLED, boot_s=(boot_s, boot_s))
    for at, paused in (10, True), (50, False):
        trial.clock.at(
            at, partial(setattr, trial.operator, "_scaled_job", replace(POLLED, paused=paused))
        )
    assert trial.until(1000).jobs == most


def test_a_runner_that_lingers_after_its_work_is_named():
    class Lingering(Hung):
        until_s = 0

        def worker(self, job):
            yield from super().worker(job)
            yield math.inf

    trial = Lingering([0, 300], gauge("named", held_until_done=True), POLLED).until(400)
    assert (trial.jobs, trial.plan.limit.reason) == (1, "IdleJobs")
    assert "job-1" in trial.plan.limit.message


@pytest.mark.parametrize("evidence", ["tracked", "length", "split", "counter"])
def test_short_jobs_that_take_before_their_pods_are_seen_to_run_wait_for_no_poll(evidence):
    job = scaled_job(pollingInterval=3600, maxReplicaCount=20)
    times = {"pending_s": (0.1, 0.5), "boot_s": (0, 0), "work_s": (1, 1)}
    trial = Trial([0] * 100, gauge(evidence), job, **times)
    trial.cluster.status_lag_s = 0.5
    trial.clock.at(1, trial.operator.wake)
    assert (trial.until(30).done, trial.jobs) == (100, 100)
