"""The simulation can fail: take away one safeguard, and it finds the broken promise."""

import itertools

import pytest

from jobtide.engine.backend import Verdict
from jobtide.engine.creator import Creator
from jobtide.engine.names import JobNames
from jobtide.kube import backend, cache, dry_run, informer
from jobtide.planner import snapshot, upkeep
from tests.simulation.scenario import play

_MOST_SEEDS = 40


def returning(value):
    async def answer(*_, **__):
        return value

    return answer


def never_the_same(names, numbers=itertools.count(1)):  # noqa: B008 - shared on purpose.
    return (f"work-{number}" for number in numbers)


def forgetful(creator, jobs):
    while creator._unconfirmed:
        creator._job_set._view.names.seen(creator._unconfirmed.popitem()[0])
    return jobs


def any_edit_outdates(job, scaled_job):
    return job.generation < scaled_job.generation


def unmarked(job, scaled_job, outdated, marks=upkeep._marks):
    return {} if outdated else marks(job, scaled_job, outdated)


SAFEGUARDS = {
    "two operators choose the same names": (
        (JobNames, "unused", never_the_same),
        {"only": ["lag_watch"], "rivals": True},
        "promise 2",
    ),
    "a create whose outcome is unknown keeps its slot and its name": (
        (Creator, "with_unconfirmed", forgetful),
        {"only": ["break_requests", "silence_watch"], "rivals": False},
        "promise 2",
    ),
    "terminating pods hold slots": (
        (snapshot.Job, "holds_slot", snapshot.Job.unfinished),
        {"only": ["deploy", "delete_job"]},
        "promise 2",
    ),
    "a deleted Job's pods are looked up": (
        (cache, "fresh_pods", returning([])),
        {"only": ["silence_watch", "delete_job"]},
        "promise 2",
    ),
    "nothing is created before the first list": (
        (cache.JobCache, "settled", True),
        {"only": ["restart_operator", "freeze_operator", "delete_job"], "rivals": False},
        "promise 2",
    ),
    "a template is tried as a Job": (
        (dry_run, "check_job", returning(Verdict())),
        {"only": ["deploy"]},
        "promise 1",
    ),
    "a template is tried as a Pod": (
        (dry_run, "check_pod", returning(Verdict())),
        {"only": ["deploy"]},
        "promise 1",
    ),
    "only a new template outdates a Job": (
        (upkeep, "is_outdated", any_edit_outdates),
        {"only": ["edit"]},
        "promise 1",
    ),
    "a gradual rollout marks what it spares": (
        (upkeep, "_marks", unmarked),
        {"only": ["deploy", "switch_rollout"], "rivals": False},
        "promise 1",
    ),
    "a stuck Job's pods are read afresh": (
        (backend.KubeJobs, "fresh_pods", returning(())),
        {"only": ["silence_watch"]},
        "promise 1",
    ),
    "an expired watch lists again": (
        (informer.Informer, "_failed", lambda *_: None),
        {"only": ["expire_watches"]},
        "scaling did not resume",
    ),
}


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_the_simulation_fails_without(safeguard, monkeypatch):
    removal, setting, breach = SAFEGUARDS[safeguard]
    with monkeypatch.context() as patch:
        patch.setattr(*removal)
        outcomes = (play(seed, **setting) for seed in range(_MOST_SEEDS))
        failed = next((outcome for outcome in outcomes if outcome.breaches), None)
    assert failed, f"{_MOST_SEEDS} seeds passed"
    assert failed.breaches[0].startswith(breach)
    assert play(failed.seed, **setting).breaches == []
