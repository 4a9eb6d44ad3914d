"""What `pause`, `resume` and `retry` decide for one object, or for two namesakes."""

import itertools

import pytest

from jobtide.tools.control import changes
from jobtide.tools.control.selection import Found
from tests.support.manifests import merged, scaled_job
from tests.support.workloads import scaled_object

NAMED, WITH_GROUP = {"by_name": True}, {"by_name": True, "by_group": True}
TIMES = (f"2026-01-01T00:00:00.{n:06}Z" for n in itertools.count())

both_kinds = pytest.mark.parametrize("kind", [scaled_job, scaled_object])


def found(kind=scaled_object, group="jobtide.sh", **keda):
    given = {f"autoscaling.keda.sh/{key.replace('_', '-')}": text for key, text in keda.items()}
    return Found(kind(group=group, metadata={"annotations": given}))


def namesakes(kind, **keda):
    new, old = found(kind), found(kind, "keda.sh", **keda)
    new.namesake, old.namesake = old, new
    return new, old


def apply(decide, each, by_name=False, by_group=False, **flags):
    each.by_name, each.by_group = by_name, by_group
    change = decide(each, **flags)
    each.manifest = merged(each.manifest, {"metadata": {"annotations": change.annotations}})
    return f"{change.outcome}: {change.remark}".removesuffix(": ")


def pause(each, **flags):
    return apply(changes.pause, each, **{"reason": "", "replicas": None} | flags, now=next(TIMES))


def resume(each, **flags):
    return apply(changes.resume, each, **{"reason": "", "force": False, "one_way": False} | flags)


def paused(*objects):
    return [changes.pause_of(each).whole for each in objects]


@both_kinds
@pytest.mark.parametrize("how", [{}, NAMED, {"reason": "upgrade"}])
def test_a_resume_leaves_the_annotations_as_they_were_before_the_pause(kind, how):
    work = found(kind, paused_scale_in="true")
    before = dict(work.annotations)
    assert pause(work, replicas=0, **how).startswith("paused")
    once = dict(work.annotations)
    assert pause(work, replicas=0, **how).startswith("already paused")
    assert (work.annotations, paused(work)) == (once, [True])
    assert resume(work, **how).startswith("resumed")
    assert work.annotations == before


@pytest.mark.parametrize(
    ("how", "told"),
    [
        (NAMED, 'its reason is "paused by name", since 2026-01-01T00:00:00Z'),
        ({"reason": "bad data"}, 'its reason is "bad data"'),
        (None, "it was paused by hand or in its manifest"),
    ],
)
def test_a_maintenance_leaves_another_pause_as_it_is_and_says_so(how, told):
    work = found(paused="true") if how is None else found()
    if how:
        pause(work, **how)
    before = changes.pause_of(work)
    said = pause(work, replicas=0)
    assert said.startswith(f"already paused: {told}")
    assert said.endswith("only a pause by name changes its count")
    for _ in range(2):
        assert resume(work).startswith(f"left paused: {told}")
    assert changes.pause_of(work) == before
    assert resume(work, force=True).startswith("resumed")
    assert work.annotations == {}


@both_kinds
@pytest.mark.parametrize("how", [None, NAMED, {"reason": "upgrade"}])
def test_a_resume_of_all_ends_a_pause_that_met_no_other(kind, how):
    work = found(kind, paused=str(how is None))
    if how:
        pause(work, **how)
    assert resume(work, reason="another").startswith("left paused")
    assert resume(work).startswith("resumed")
    assert work.annotations == {}


def test_a_pause_by_name_with_a_reason_ends_only_on_purpose():
    work = found(scaled_job)
    pause(work, **NAMED, reason="bad data")
    assert resume(work).endswith("give that --reason, or add --force")
    assert resume(work, reason="bad data") == "resumed"


def test_a_pause_by_name_outlasts_the_maintenance_in_which_it_was_made():
    work = found(scaled_job)
    pause(work)
    pause(work, **NAMED)
    assert resume(work).endswith("resume it by name, or add --force")
    pause(work, **NAMED, reason="bad data")
    assert resume(work, **NAMED, reason="upgrade").startswith("left paused")
    assert resume(work, **NAMED) == 'resumed: its reason was "bad data"'


@pytest.mark.parametrize("note", ["", "[]", '{"reason": 1}', "maintenance"])
def test_a_note_that_cannot_be_read_is_somebody_elses_pause(note):
    work = found(paused="true")
    work.annotations[changes.NOTE_ANNOTATION] = note
    assert pause(work).startswith("already paused")
    assert resume(work).startswith("left paused")


@pytest.mark.parametrize("count", ["2", "many"])
def test_a_resume_by_name_ends_a_paused_count(count):
    work = found(paused_replicas=count)
    assert resume(work, **NAMED).startswith("resumed")
    assert work.annotations == {}


def test_a_pause_keeps_a_paused_count_unless_it_is_given_another():
    work = found(paused_replicas="2")
    assert pause(work, **NAMED) == "already paused: its count is 2"
    assert pause(work, **NAMED, replicas=0) == "paused: its count is 0"
    assert resume(work, **NAMED) == "resumed: its count no longer stays at 0"


def test_a_one_way_pause_is_undone_only_when_that_is_asked():
    work = found(paused_scale_out="true")
    told = "left paused: there is still no scale-out, which --one-way changes"
    assert resume(work, **NAMED, force=True) == told
    assert (resume(work, one_way=True), work.annotations) == ("resumed", {})
    assert resume(work) == "not paused"


@both_kinds
@pytest.mark.parametrize("how", [{}, NAMED])
@pytest.mark.parametrize("earlier", [None, {}, WITH_GROUP])
def test_nothing_but_its_full_name_wakes_an_object_that_has_handed_over(kind, how, earlier):
    new, old = namesakes(kind, paused=str(earlier is None))
    if earlier is not None:
        # It was paused before it had a namesake.
        old.namesake = None
        pause(old, **earlier)
        old.namesake = new
    before = dict(old.annotations)

    for each in (new, old):
        pause(each, replicas=0, **how)
    assert "handed over" in resume(old, force=True, **how)
    resume(new, **how)

    assert (old.annotations, paused(new), changes.in_charge([new, old])) == (before, [False], new)
    assert resume(old, **WITH_GROUP) == "resumed: its jobtide.sh namesake waits again"


@both_kinds
@pytest.mark.parametrize("how", [{}, NAMED])
def test_namesakes_that_were_paused_together_are_resumed_together(kind, how):
    new, old = namesakes(kind)
    for each in (new, old, new, old):
        pause(each, **how)
    assert (paused(new, old), changes.in_charge([new, old])) == ([True, True], old)
    for each in (old, new):
        resume(each, **how)
    assert paused(new, old) == [False, False]


@both_kinds
def test_a_selector_that_misses_the_keda_object_does_not_make_its_successor_take_over(kind):
    new, old = namesakes(kind)
    for each in (new, old):
        pause(each)
    assert resume(new).startswith("left paused: it would take over")


@both_kinds
def test_a_second_pause_of_namesakes_is_no_handover_though_the_successor_was_paused_by_hand(kind):
    new, old = namesakes(kind)
    new.annotations["autoscaling.keda.sh/paused"] = "true"
    for how in ({}, NAMED):
        for each in (new, old):
            pause(each, **how)
    assert changes.in_charge([new, old]) == old


@both_kinds
def test_resuming_only_the_successor_is_a_handover_that_outlasts_the_next_maintenance(kind):
    new, old = namesakes(kind)
    for each in (new, old):
        pause(each)
    resume(new, **WITH_GROUP)
    for each in (new, old):
        pause(each)
    for each in (old, new):
        resume(each)
    assert paused(new, old) == [False, True]


@both_kinds
def test_pausing_only_the_keda_object_says_that_it_hands_over(kind):
    _, old = namesakes(kind)
    assert pause(old, **WITH_GROUP) == "paused: its jobtide.sh namesake takes over"
    assert apply(changes.retry, old, now="now").startswith("skipped")


def test_a_retry_says_when_a_pause_will_keep_it_from_working():
    work = found(scaled_job, paused="true")
    assert "stays paused" in apply(changes.retry, work, now="now")
    assert work.annotations["jobtide.sh/retry"] == "now"
