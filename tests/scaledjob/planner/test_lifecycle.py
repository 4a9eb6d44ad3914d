"""Rollouts and history."""

import pytest

from jobtide.api.groups import (
    ADOPTED_ANNOTATION,
    ENDED_ANNOTATION,
    GENERATION_ANNOTATION,
    IMMEDIATE_ANNOTATION,
    REVISION_ANNOTATION,
    SPARED_ANNOTATION,
)
from jobtide.scaledjob.planner.rollout import Rollout
from tests.scaledjob.planner.kit import (
    USUAL,
    decide,
    deletions,
    finished,
    job,
    pod,
    scaled_job,
    total,
)
from tests.support.manifests import IMMEDIATE

IDLE = total(0)
UNMARKED = {ENDED_ANNOTATION: None, IMMEDIATE_ANNOTATION: None}
WATCHED = Rollout(deployed_at=2)
V1, V2 = USUAL.revision, scaled_job(image="worker:2").revision


def deployed(**spec):
    return scaled_job(**{"image": "worker:2", "generation": 2} | spec)


@pytest.mark.parametrize(
    ("edits", "killed"),
    [
        pytest.param(WATCHED, True, id="it was asked for with the change"),
        pytest.param(Rollout(), False, id="it may have been asked for later"),
    ],
)
def test_an_immediate_rollout_ends_jobs_only_if_it_came_with_the_template(edits, killed):
    old = job(pod())
    decided = decide(deployed(rollout=IMMEDIATE), IDLE, jobs=[old], rollout=edits)
    assert deletions(decided) == [(old, "rollout")] * killed


@pytest.mark.parametrize(
    ("marks", "generation", "killed"),
    [
        pytest.param({"immediate_at": f"spec/{V1}/1"}, 2, True, id="one edit later"),
        pytest.param({"immediate_at": f"spec/{V1}/1"}, 3, False, id="two edits later"),
        pytest.param({"immediate_at": f"flag/{V1}/1"}, 2, False, id="another setting asked"),
        pytest.param({"immediate_at": f"spec/{V2}/2"}, 3, False, id="the one edit was another"),
        pytest.param({"immediate_at": "nonsense"}, 2, False, id="a damaged mark"),
        pytest.param({}, 2, False, id="no mark"),
        pytest.param({"ended_by": f"{V2}/2"}, 9, True, id="the last operator saw the change"),
        pytest.param({"ended_by": "other/2"}, 9, False, id="it saw an earlier change"),
    ],
)
def test_a_new_operator_goes_by_the_marks_on_a_job(marks, generation, killed):
    subject, old = deployed(rollout=IMMEDIATE, generation=generation), job(pod(), **marks)
    decided = decide(subject, IDLE, jobs=[old], rollout=Rollout.first_seen(subject.version))
    assert deletions(decided) == [(old, "rollout")] * killed


@pytest.mark.parametrize(
    "spared",
    [
        pytest.param(job(pod(), of=deployed(generation=1)), id="another field was edited"),
        pytest.param(job(pod(), generation=2), id="the hash drifted with no edit"),
        pytest.param(job(pod(), generation=3), id="this operator lags"),
        pytest.param(job(pod(), revision=""), id="KEDA made it"),
        pytest.param(job(pod(), inherited=True), id="a namesake's"),
        pytest.param(job(pod(), spared_by=f"{deployed().revision}/1"), id="gradual spared it"),
        pytest.param(job(pod(), spared_by="undrifted/2"), id="and then the hash drifted"),
        pytest.param(job(pod(), deleted=True), id="already deleted"),
        pytest.param(job(uid=""), id="not yet seen"),
        pytest.param(finished(), id="finished"),
    ],
)
def test_an_immediate_rollout_spares(spared):
    decided = decide(deployed(rollout=IMMEDIATE), IDLE, jobs=[spared], rollout=WATCHED)
    assert (decided.delete, decided.rollout_due) == ((), False)


@pytest.mark.parametrize(("flag", "due"), [("may_create", False), ("may_roll_out", True)])
def test_nothing_is_killed_for_a_template_that_is_not_proved(flag, due):
    decided = decide(
        deployed(rollout=IMMEDIATE), IDLE, jobs=[job(pod())], rollout=WATCHED, **{flag: False}
    )
    assert (decided.delete, decided.rollout_due) == ((), due)
    assert [mark.values[ENDED_ANNOTATION] for mark in decided.annotate] == [f"{V2}/2"]


def test_no_job_is_adopted_for_a_template_that_is_not_proved():
    assert not decide(deployed(), IDLE, jobs=[job(revision="")], may_create=False).annotate


def test_a_killed_job_is_not_replaced_until_its_slot_is_free():
    decided = decide(
        deployed(rollout=IMMEDIATE, maxReplicaCount=1), total(5), jobs=[job(pod())], rollout=WATCHED
    )
    assert (len(decided.delete), tuple(decided.create)) == (1, ())


def stamp(subject):
    return {
        **UNMARKED,
        REVISION_ANNOTATION: subject.revision,
        GENERATION_ANNOTATION: str(subject.generation),
        SPARED_ANNOTATION: None,
    }


@pytest.mark.parametrize(
    ("subject", "existing", "marks"),
    [
        pytest.param(scaled_job(), job(), None, id="current"),
        pytest.param(scaled_job(generation=2), job(), None, id="an edit under gradual"),
        pytest.param(
            s := scaled_job(generation=2, group="keda.sh"), job(), stamp(s), id="for KEDA"
        ),
        pytest.param(s := deployed(generation=1), job(), stamp(s), id="a drifted hash"),
        pytest.param(
            s := scaled_job(), job(revision=""), stamp(s) | {ADOPTED_ANNOTATION: ""}, id="adopted"
        ),
        pytest.param(
            deployed(), job(pod()), UNMARKED | {SPARED_ANNOTATION: f"{V2}/2"}, id="spared"
        ),
        pytest.param(
            s := scaled_job(rollout=IMMEDIATE),
            job(),
            stamp(s) | {IMMEDIATE_ANNOTATION: f"spec/{V1}/1"},
            id="immediate stands",
        ),
        pytest.param(s, job(immediate_at=f"spec/{V1}/1"), None, id="and is noted"),
        pytest.param(
            s := scaled_job(), job(immediate_at=f"spec/{V1}/1"), stamp(s), id="and no longer stands"
        ),
        pytest.param(
            s := scaled_job(generation=3),
            job(ended_by=f"{V2}/2"),
            stamp(s),
            id="a held rollout was undone",
        ),
        pytest.param(s := scaled_job(generation=3), job(spared_by="x"), stamp(s), id="rolled back"),
    ],
)
def test_jobs_are_marked_so_that_no_later_edit_kills_them(subject, existing, marks):
    decided = decide(subject, IDLE, jobs=[existing])
    assert [mark.values for mark in decided.annotate] == ([marks] if marks else [])


@pytest.mark.parametrize(("succeeded", "failed"), [(0, 0), (1, 2), (3, 0), (100, 100)])
def test_history_keeps_the_newest_of_each_outcome(succeeded, failed):
    good = [finished(ago=ago) for ago in (1, 2, 3)]
    bad = [finished("failed", ago=ago) for ago in (1, 2, 3)]
    subject = scaled_job(successfulJobsHistoryLimit=succeeded, failedJobsHistoryLimit=failed)
    decided = decide(subject, IDLE, jobs=[good[1], *bad, good[2], good[0], job(pod())])
    assert set(deletions(decided)) == {(old, "history") for old in good[succeeded:] + bad[failed:]}


@pytest.mark.parametrize(
    "kept",
    [
        pytest.param(job(pod(terminating=True), outcome="failed"), id="a pod is winding down"),
        pytest.param(finished("failed", inherited=True), id="a namesake's"),
        pytest.param(finished("failed", deleted=True), id="already deleted"),
    ],
)
def test_history_leaves_alone(kept):
    subject = scaled_job(failedJobsHistoryLimit=0)
    assert not decide(subject, IDLE, jobs=[kept, finished()]).delete
