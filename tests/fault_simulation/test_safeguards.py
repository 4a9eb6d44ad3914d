"""The simulation can fail: take away one safeguard, and it finds the broken promise."""

import itertools

import pytest

from jobtide.kube import informer
from jobtide.scaledjob.backend import Verdict
from jobtide.scaledjob.creator import JobCreator
from jobtide.scaledjob.kube import backend, cache, dry_run
from jobtide.scaledjob.names import JobNames
from jobtide.scaledjob.planner import jobs, rollout
from tests.fault_simulation.safeguards import check_fails_without
from tests.fault_simulation.scenario import play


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


def any_edit_ends(known, job, scaled_job):
    return scaled_job.rollout == "immediate" and job.generation < scaled_job.generation


def as_asked_now(known, job, scaled_job):
    unmarked = rollout.is_outdated(job, scaled_job) and not job.spared_by
    return unmarked and scaled_job.rollout == "immediate"


def always_watched(known, before, after, *, watched, after_edit=rollout.Rollout.after_edit):
    return after_edit(known, before, after, watched=True)


SAFEGUARDS = {
    "two operators choose the same names": (
        (JobNames, "unused", never_the_same),
        {"only": ["lag_watch"], "rivals": True},
        "promise 2",
    ),
    "a create whose outcome is unknown keeps its slot and its name": (
        (JobCreator, "with_unconfirmed", forgetful),
        {"only": ["break_requests", "silence_watch"], "rivals": False},
        "promise 2",
    ),
    "terminating pods hold slots": (
        (jobs.Job, "holds_slot", jobs.Job.unfinished),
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
        (dry_run, "job_verdict", returning(Verdict())),
        {"only": ["deploy"]},
        "promise 1",
    ),
    "a template is tried as a Pod": (
        (dry_run, "pod_verdict", returning(Verdict())),
        {"only": ["deploy"]},
        "promise 1",
    ),
    "only a new template ends a Job": (
        (rollout.Rollout, "ends", any_edit_ends),
        {"only": ["edit"]},
        "promise 1",
    ),
    "a rollout is the one that was asked for when the template changed": (
        (rollout.Rollout, "ends", as_asked_now),
        {"only": ["deploy_then_switch"], "rivals": False},
        "promise 1",
    ),
    "a list may hide several edits": (
        (rollout.Rollout, "after_edit", always_watched),
        {"only": ["deploy_then_switch", "expire_watches", "silence_watch"], "rivals": False},
        "promise 1",
    ),
    "a new operator ends only Jobs whose marks warrant it": (
        (rollout, "deployed_since", lambda note, after: True),
        {"only": ["deploy", "switch_rollout", "restart_operator"], "rivals": False},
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
    check_fails_without(removal, lambda seed: play(seed, **setting), breach, monkeypatch)
