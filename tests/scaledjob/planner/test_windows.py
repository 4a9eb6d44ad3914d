"""`oncePerWindow`. Times are seconds after NOW."""

import itertools

import msgspec
import pytest
from msgspec.structs import replace

from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.scaledjob.names import names_in_window
from jobtide.scaledjob.planner.jobs import Job, Stuck
from jobtide.scaledjob.planner.record import EMPTY, Record
from jobtide.scaledjob.planner.share import Share
from jobtide.triggers.reading import Window
from tests.scaledjob.planner.kit import NOW, Planner, deletions, job, pod, running, total
from tests.support import manifests
from tests.support.cron import once_in_years

DAY = 24 * 3600
NO_NODE = Stuck("Unschedulable", "0/3 nodes are available", NOW)
NO_IMAGE = Stuck("ImagePull", "not found", NOW)


def window(opens=0, closes=1000, jobs=2, schedule="usual"):
    return Window(schedule=schedule, jobs=jobs, opens_at=NOW + opens, closes_at=NOW + closes)


def scaled_job(names="a", *, generation=1, **spec):
    triggers = [once_in_years(1) | {"name": name} for name in names]
    return replace(parse_scaled_job(manifests.scaled_job(*triggers, **spec)), generation=generation)


def deployed(**spec):
    template = {"spec": {"containers": [{"name": "worker", "image": "new"}]}}
    return scaled_job(generation=2, jobTargetRef={"template": template}, **spec)


class Passes:
    """Keeps nothing between passes but the record, as it is stored."""

    def __init__(self, subject=None):
        self.subject, self.record, self.new = subject or scaled_job(), EMPTY, []

    def __call__(self, *windows, at=0, jobs=(), **flags):
        """A window of None is a trigger that cannot be read."""
        readings = [
            each and total(each.jobs * (NOW + at < each.closes_at), level=True, window=each)
            for each in windows
        ]
        planner = Planner(self.subject)
        decided = planner(*readings, jobs=jobs, after=at, record=self.record, **flags)
        if decided.record:
            self.record = msgspec.json.decode(msgspec.json.encode(decided.record), type=Record)
        create = decided.create
        names = names_in_window("work", "uid", create.window) if create else ()
        self.new = [
            job(pod("Pending"), of=self.subject, name=name, age=-at)
            for name in itertools.islice(names, len(create))
        ]
        return decided

    def made(self, *windows, at=0, jobs=()):
        """How many Jobs it makes, if each is gone as soon as one pass has seen it."""
        count, ended = 0, []
        while self(*windows, at=at, jobs=[*jobs, *ended]).create:
            count += len(self.new)
            ended = [replace(each, outcome="succeeded", pods=()) for each in self.new]
        return count


def test_a_window_is_stored_before_its_jobs_and_counts_only_those_that_exist():
    passes = Passes()
    assert passes(window()).record
    first, second = passes.new
    assert not passes(window()).record
    assert [each.name for each in passes.new] == [first.name, second.name]
    decided = passes(window(), jobs=[second])
    assert ([each.name for each in passes.new], decided.backlog) == ([first.name], 1)
    decided = passes(window(), created=(first.name,))
    assert (len(decided.create), decided.backlog, decided.active) == (0, 0, False)
    assert decided.limit.message == decided.window == decided.reason


def test_a_create_of_unknown_outcome_counts_only_until_it_is_refused():
    passes = Passes()
    passes(window(jobs=1))
    sent = replace(passes.new[0], uid="", pods=())
    assert not passes(window(jobs=1), jobs=[sent]).create
    assert len(passes(window(jobs=1)).create) == 1


def test_a_job_counts_by_its_pods_or_when_the_record_is_lost():
    passes = Passes()
    passes(window())
    first, second = passes.new
    remains = Job(name=first.name, uid="gone", created_at=NOW, deleted=True, pods=(pod(),))
    assert not Passes()(window(), jobs=[remains, second]).create


def test_jobs_from_before_the_setting_count_if_the_window_asked_for_them():
    others = [*running(age=500), *running(manual=True), *running(trigger="b")]
    assert Passes().made(window(-200, jobs=5), jobs=[*running(2), *others]) == 3


def test_a_job_that_is_started_by_hand_takes_a_slot_and_no_turn():
    passes = Passes(scaled_job(maxReplicaCount=2))
    decided = passes(window(-200), jobs=running(manual=True))
    assert (len(decided.create), decided.limit.reason) == (1, "MaxReplicaCount")
    assert passes.made(window(-200), jobs=passes.new) == 1


def test_the_rest_follow_as_a_pool_has_room():
    passes = Passes()
    decided = passes(window(jobs=5), pool=Share(pool="gpu", room=2))
    assert (len(decided.create), decided.limit.reason) == (2, "PoolFull")
    assert passes.made(window(jobs=5), jobs=passes.new) == 3


def test_the_window_that_closes_first_is_served_first():
    passes = Passes(scaled_job("ab", maxReplicaCount=3))
    both = window(), window(closes=60, schedule="short")
    assert list(passes(*both).create) == ["b", "b"]
    assert list(passes(*both, jobs=passes.new).create) == ["a"]


def test_a_window_that_closed_short_is_named_and_not_made_up_for():
    passes = Passes(scaled_job(maxReplicaCount=1))
    passes(window())
    decided = passes(window(), at=1000, jobs=passes.new)
    assert (len(decided.create), decided.limit) == (0, None)
    assert decided.window.endswith("closed with only 1 of its 2 Jobs")
    assert passes(window(2000, 3000), at=3500).window.endswith("closed with only 0 of its 2 Jobs")
    assert passes.made(window(4000, 5000), at=4000) == 2


def test_a_new_object_has_missed_nothing():
    decided = Passes()(window(-2000, -1000))
    assert (decided.window, decided.reason) == ("", "no window is open")


def edited(*span, **fields):
    return window(*span, schedule="edited", **fields)


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([(1000, window(1000, 2000), 2)], id="back to back"),
        pytest.param([(9, window(jobs=5), 3)], id="more are desired"),
        pytest.param([(9, window(jobs=1), 0), (10, window(), 0)], id="fewer, and then as many"),
        pytest.param([(90, edited(60), 0)], id="a later start"),
        pytest.param([(90, edited(-60), 0)], id="an earlier start"),
        pytest.param([(1500, edited(0, 2000), 0)], id="a later end opens it again"),
        pytest.param([(1500, edited(1200, 2000), 2)], id="moved past its old end"),
        pytest.param(
            [(90, edited(60, 120), 0), (180, edited(180, 240), 2)], id="shorter windows follow"
        ),
        pytest.param(
            [(9, edited(60 - DAY, 1000 - DAY), 0), (60, edited(60), 2)],
            id="an edit closes it, and the next is new",
        ),
        pytest.param(
            [(9, edited(60 - DAY, 1000 - DAY), 0), (20, window(), 0)], id="such an edit is undone"
        ),
        pytest.param([(1000, window(), 0), (990, window(), 0)], id="the clock goes back into it"),
        pytest.param(
            [(-10, window(-2000, -1000), 0), (0, window(), 0)], id="the clock goes back before it"
        ),
        pytest.param(
            [(-1500, window(-2000, -1000, 9), 0), (0, window(), 0), (2000, window(2000, 3000), 2)],
            id="the clock goes back into the one before",
        ),
        pytest.param(
            [(-9 * DAY, window(-9 * DAY, 1000 - 9 * DAY), 2)], id="the clock was days ahead"
        ),
        pytest.param([(9, None, 0), (10, window(), 0)], id="the trigger fails for a while"),
    ],
)
def test_what_follows_a_window_that_has_had_its_jobs(steps):
    passes = Passes()
    assert passes.made(window()) == 2
    assert [passes.made(seen, at=at) for at, seen, _ in steps] == [want for *_, want in steps]


@pytest.mark.parametrize(
    ("names", "schedules", "want"),
    [
        pytest.param("ab", "yx", 0, id="unnamed triggers change places"),
        pytest.param("cd", "xy", 0, id="both are renamed"),
        pytest.param("ac", "xz", 0, id="one is renamed and edited"),
        pytest.param("abc", "zxy", 3, id="a third is put first"),
        pytest.param("abc", "xyx", 2, id="a third has the same schedule"),
        pytest.param("a", "y", 0, id="the first is taken out"),
    ],
)
def test_a_count_stays_with_its_trigger_through_edits(names, schedules, want):
    sizes = {"x": 2, "y": 3, "z": 3}
    windows = {key: window(jobs=jobs, schedule=key) for key, jobs in sizes.items()}
    passes = Passes(scaled_job("ab"))
    assert passes.made(windows["x"], windows["y"]) == 5
    passes.subject = scaled_job(names)
    assert passes.made(*map(windows.get, schedules), at=9) == want
    passes.subject = scaled_job("ab")
    assert passes.made(windows["x"], windows["y"], at=10) == 0


@pytest.mark.parametrize(
    ("fate", "want"),
    [
        pytest.param({"deleted": True, "pods": ()}, 1, id="it goes"),
        pytest.param(
            {"deleted": True, "failed": 1, "pods": (pod("Failed", started=False),)},
            1,
            id="its pod fails as it goes",
        ),
        pytest.param({"pods": (pod(),)}, 0, id="it starts after all"),
        pytest.param({"deleted": True, "pods": (pod(),)}, 0, id="it starts as it goes"),
        pytest.param({"outcome": "succeeded", "pods": ()}, 0, id="it has run meanwhile"),
    ],
)
def test_a_job_that_jobtide_replaces_is_made_again_only_if_it_never_ran(fate, want):
    passes = Passes(scaled_job(scalingStrategy={"startDeadline": 60}))
    passes(window(jobs=1))
    (late,) = passes.new
    for at in (61, 62):
        decided = passes(window(jobs=1), at=at, jobs=[late])
        assert (deletions(decided), len(decided.create)) == ([(late, "stuck")], 0)
    passes(window(jobs=1), at=63, jobs=[replace(late, **fate)])
    assert late.name not in [each.name for each in passes.new]
    assert passes.made(window(jobs=1), at=64) == want


@pytest.mark.parametrize(
    ("after", "stuck", "at", "deleted"),
    [
        pytest.param(scaled_job(), NO_NODE, 900, False, id="waiting in a window that is used up"),
        pytest.param(scaled_job(), NO_NODE, 2000, False, id="waiting past the window"),
        pytest.param(deployed(), NO_NODE, 900, True, id="outdated, with time for another"),
        pytest.param(deployed(), NO_NODE, 2000, False, id="outdated, with no time for another"),
        pytest.param(deployed(), NO_IMAGE, 2000, True, id="outdated, and can never start"),
        pytest.param(
            scaled_job(scalingStrategy={"startDeadline": 60}), NO_NODE, 2000, True, id="too late"
        ),
    ],
)
def test_a_job_that_may_yet_run_is_not_deleted_for_nothing(after, stuck, at, deleted):
    passes = Passes()
    passes(window(jobs=1))
    jobs = [replace(passes.new[0], pods=(pod("Pending", stuck=stuck, has_node=stuck != NO_NODE),))]
    passes(window(jobs=1), jobs=jobs)
    planner = Planner(after)
    reading = total(int(at < 1000), level=True, window=window(jobs=1))
    for time in (at - 100, at - 50, at):
        decided = planner(reading, jobs=jobs, after=time, record=passes.record)
    assert bool(decided.delete) == deleted
