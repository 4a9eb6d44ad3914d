"""Formulas and fallbacks."""

import pytest

from jobtide.scaledobject.planner.failures import NO_FAILURES, Failures
from jobtide.scaledobject.planner.metrics import measure
from tests.scaledobject.planner.kit import NO_WINDOW, World, formula, scaled_object, total


def fallback(replicas=5, behavior="static", threshold=1):
    return {"failureThreshold": threshold, "replicas": replicas, "behavior": behavior}


@pytest.mark.parametrize(
    ("text", "fields", "expected"),
    [
        ("a + b", {}, 16),
        ("(a + b) / 2", {"target": "3"}, 3),
        ("a - b", {}, 0),
        ("b", {"activationTarget": "10"}, 0),
        ("b", {"activationTarget": "9.5"}, 10),
    ],
)
def test_a_formula_replaces_the_targets_and_activations_of_its_triggers(text, fields, expected):
    scaled = scaled_object(names="ab", advanced=formula(text, **fields))
    assert World(scaled, 0, total(6, 100), total(10, 100, active=False)).run().replicas == expected


def test_a_formula_is_unknown_while_one_of_its_triggers_is():
    world = World(scaled_object(names="ab", advanced=formula("a ?? b")), 3, 9, None).run(900)
    assert (world.counts, world.plan.active, world.plan.metrics[0].error) == ([], None, "")


@pytest.mark.parametrize("a", [0, 4])
def test_a_division_by_zero_is_unknown_and_under_keda_zero(a):
    ours, theirs = (
        World(scaled_object(group, names="ab", advanced=formula("a / b")), 3, a, 0).run(900)
        for group in ("jobtide.sh", "keda.sh")
    )
    assert (ours.counts, theirs.counts) == ([], [0])
    assert "divides by zero" in ours.plan.metrics[0].error


@pytest.mark.parametrize(
    ("behavior", "from_two", "from_eight"),
    [
        ("static", 5, 5),
        ("currentReplicas", 2, 8),
        ("currentReplicasIfHigher", 5, 8),
        ("currentReplicasIfLower", 2, 5),
    ],
)
@pytest.mark.parametrize("advanced", [{}, formula("a * 2")])
def test_what_each_fallback_asks_for(behavior, from_two, from_eight, advanced):
    scaled = scaled_object(fallback=fallback(behavior=behavior), advanced=advanced)
    assert [World(scaled, n, None).run(400).replicas for n in (2, 8)] == [from_two, from_eight]


def test_another_trigger_may_ask_for_more_than_a_fallback():
    world = World(scaled_object(names="ab", fallback=fallback()), 0, None, 3).run(60)
    assert world.read(None, 9).run().counts == [3, 5, 9]


def test_a_fallback_ends_with_the_first_reading():
    world = World(scaled_object(fallback=fallback(), down=NO_WINDOW), 0, None).run(60)
    assert (world.read(2).run(2).counts, world.plan.in_fallback) == ([5, 2], False)


def test_a_fallback_to_zero_waits_for_the_cooldown():
    world = World(scaled_object(fallback=fallback(0), cooldownPeriod=60), 3, 3).run(10)
    assert world.read(None).run(100).scales == [(71, 0)]


@pytest.mark.parametrize("setting", [fallback(0), fallback(behavior="currentReplicas")])
def test_under_keda_any_trigger_that_has_fallen_back_is_active(setting):
    assert World(scaled_object("keda.sh", fallback=setting), 0, None).run(900).scales == [(30, 1)]


@pytest.mark.parametrize(("text", "expected"), [("a ?? b", 7), ("a", 5), ("a + b", 5)])
def test_a_trigger_that_has_fallen_back_can_be_nil_in_a_formula(text, expected):
    setting = fallback(behavior="scalingModifiers")
    world = World(scaled_object(names="ab", advanced=formula(text), fallback=setting), 0, None, 7)
    assert (world.run(60).scales, world.plan.in_fallback) == ([(15, expected)], True)


def test_triggers_that_are_not_being_read_are_unknown():
    metrics = measure(scaled_object(names="ab", fallback=fallback()), (), (), 3, 0)
    assert [(metric.label, metric.known) for metric in metrics] == [("a", False), ("b", False)]


@pytest.mark.parametrize(
    ("group", "interval_s", "counts"),
    [
        ("jobtide.sh", 5, [1, 3, 6, 6]),
        ("jobtide.sh", 60, [1, 1, 3, 5]),
        ("keda.sh", 60, [1, 1, 1, 2]),
    ],
)
def test_failures_are_counted_by_the_poll_and_not_by_the_retry(group, interval_s, counts):
    scaled = scaled_object(group, fallback=fallback(threshold=5), pollingInterval=interval_s)
    failures, seen = NO_FAILURES, []
    for now in range(61):
        failures = failures.after(scaled, [True], now)
        seen.append(failures.counts[0])
    assert [seen[now] for now in (0, 10, 30, 60)] == counts


def test_a_request_of_the_hpa_counts_as_a_failure_too():
    scaled = scaled_object("keda.sh", names="ab", fallback=fallback(threshold=5))
    first = NO_FAILURES.after(scaled, [True, True], 0)
    assert first.after(scaled, [True, True], 1, asked=[1]).counts == (1, 2)


def test_a_reading_clears_the_failures_and_no_answer_keeps_them():
    scaled = scaled_object(names="ab", fallback=fallback(threshold=5))
    assert Failures((4, 4)).after(scaled, [False, None], 0) == Failures((0, 4), (None, None))


def test_failures_ask_for_no_pass_once_the_fallback_is_on():
    world = World(scaled_object(fallback=fallback()), 0, None).run(60)
    assert (world.failures.counts, world.failures.due_at) == ((2,), None)


def test_a_clock_that_is_set_back_does_not_put_a_fallback_off():
    world = World(scaled_object(fallback=fallback(threshold=3)), 0, None).run(5)
    world.skew_s = -86_400
    assert world.run(60).counts == [5]
