"""Backoff over time."""

from itertools import pairwise

import pytest

from tests.tools.simulate.kit import START_S, STREAM, Trial, gauge, scaled_job

QUICK = {"pending_s": (1, 1), "boot_s": (0, 0), "work_s": (1, 1)}


class Broken(Trial):
    """Until `fixed_at`, workers end at once with `succeed`, and take nothing."""

    fixed_at, succeed = float("inf"), False

    def worker(self, job):
        if self.clock.now >= self.fixed_at:
            return (yield from super().worker(job))
        yield 0
        return self.succeed


@pytest.mark.parametrize("evidence", ["tracked", "total"])
def test_jobs_that_fail_slow_to_trials_of_two_that_double_to_five_minutes(evidence):
    trial = Broken([0] * 20, gauge(evidence), scaled_job(pollingInterval=30), **QUICK).until(1200)
    trials = [(at, len(plan.create)) for at, plan in trial.plans if plan.create and plan.backoff]
    gaps = [later - earlier for (earlier, _), (later, _) in pairwise(trials)]
    # A gap runs from the last trial's end, and a trial lasts just over two seconds.
    assert gaps == pytest.approx(
        [g + 2.1 for g in (2, 4, 8, 16, 32, 64, 128, 256, 300, 300)], abs=1
    )
    assert {jobs for _, jobs in trials} == {2}
    assert trial.jobs <= 5 * 20 + 2 * len(trials)
    assert "keep failing" in trial.plans[-1][1].backoff
    assert trial.plans[-1][1].limit.reason == "Backoff"


@pytest.mark.parametrize("evidence", ["tracked", "total"])
def test_jobs_that_succeed_with_nothing_done_are_replaced_once_a_poll(evidence):
    trial = Broken([0] * 20, gauge(evidence), scaled_job(pollingInterval=30), **QUICK)
    trial.succeed = True
    trial.until(310)
    made = [(at, len(plan.create)) for at, plan in trial.plans if plan.create and at > 1]
    assert made == [(at, 20) for at in range(15, 310, 30)]
    assert "while the backlog stands still" in trial.plans[-1][1].backoff


@pytest.mark.parametrize("succeed", [False, True])
def test_a_trial_that_works_ends_the_backoff_without_having_to_finish(succeed):
    trial = Broken([0] * 20, work_s=(600, 600))
    trial.fixed_at, trial.succeed = 50, succeed
    assert trial.until(50).slowed
    assert trial.until(130).untaken == 0
    assert not trial.plans[-1][1].backoff


class OneBadMessage(Trial):
    """The first message fails its worker, and goes to the back of the queue."""

    def _work(self, queue, messages):
        if messages[0] is not self.messages[0]:
            return (yield from super()._work(queue, messages))
        messages[0].taken_at = 0
        yield 0.5
        queue.held -= 1
        queue.push(messages)
        return False


@pytest.mark.parametrize("work_s", [(2, 2), (60, 60)], ids=str)
def test_one_bad_message_among_good_ones_slows_nothing(work_s):
    trial = OneBadMessage([0, *STREAM], gauge("counter"), work_s=work_s).until(150)
    assert trial.done == 60
    # It takes the turn of a good one now and then.
    assert trial.wait() <= 2 * START_S + 2


def test_good_messages_do_not_wait_for_the_backoff_of_a_lone_bad_one():
    trial = OneBadMessage([0] + [400] * 5, gauge("counter"))
    assert trial.until(399).slowed
    assert trial.until(500).wait() <= 2 * START_S + 2


@pytest.mark.parametrize("evidence", ["tracked", "total", "counter"])
def test_a_few_failures_slow_nothing(evidence):
    trial = Trial(STREAM, gauge(evidence), work_s=(5, 20), failure_rate=0.05).until(150)
    assert trial.done + trial.lost == 60
    assert not trial.slowed


@pytest.mark.parametrize(
    ("strategy", "settings", "slowed"),
    [
        ("default", {}, False),
        ("default", {"backoff": True}, True),
        ("exact", {"backoff": False}, False),
    ],
)
def test_backoff_is_a_setting_that_only_exact_turns_on(strategy, settings, slowed):
    trial = Broken([0] * 3, job=scaled_job(strategy=strategy, scaling=settings), **QUICK).until(40)
    assert trial.slowed == slowed
    assert (trial.jobs < 20) == slowed
