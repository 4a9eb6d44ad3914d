"""A ScaledObject's status and events, from real plans."""

import pytest
from msgspec.structs import replace

from jobtide.api.status import NotReady, stated, timestamp
from jobtide.manifests.problems import Problem
from jobtide.scaledobject.planner.decision import Plan
from jobtide.scaledobject.report import HpaReport, Report, Totals
from jobtide.scaledobject.status import events_between, status_of
from jobtide.triggers.reader import TriggerStatus
from tests.scaledobject.planner.kit import CPU, START, World, formula, scaled_object

FALLBACK = {"failureThreshold": 1, "replicas": 4}


def report(world, *, setup_failed=False, **fields):
    snapshot, scaled = world.snapshot(), world.scaled_object
    triggers = tuple(
        TriggerStatus(
            name=trigger.spec.label,
            type="redis",
            index=trigger.spec.index,
            endpoint="",
            metric=f"s{trigger.spec.index}-redis-work",
            scaler="",
            wakeup="",
            read_at=world.now,
            latency_s=0,
            observation=seen,
            error="" if seen else "refused\x1b[2J",
            setup_failed=setup_failed,
            errors=0,
        )
        for trigger, seen in zip(scaled.external, snapshot.observations, strict=False)
    )
    usual = Report(
        ref=scaled.ref,
        generation=1,
        at=world.now,
        scaled_object=scaled,
        pause=scaled.pause,
        not_ready=None,
        plan=world.plan,
        workload=snapshot.workload,
        resource="deployments",
        triggers=triggers,
        metric_names=tuple(trigger.metric for trigger in triggers),
        failures=snapshot.failures,
        totals=Totals(),
    )
    return replace(usual, **fields)


def status(world, before=None, **fields):
    return status_of(report(world, **fields), before or {}, world.now)


def reasons(before, after, notes=()):
    return [event.reason for event in events_between(before, after, notes)]


def test_it_has_kedas_fields_and_jobtides():
    world = World(scaled_object("keda.sh", more=[CPU], fallback=FALLBACK), 3, 7.6).busy(0).run()
    found = status(world, original_replicas=0, hpa=HpaReport("keda-hpa-work", None))
    del found["conditions"]
    assert found == {
        "observedGeneration": 1,
        "scaleTargetKind": "apps/v1.Deployment",
        "scaleTargetGVKR": {
            "group": "apps",
            "version": "v1",
            "kind": "Deployment",
            "resource": "deployments",
        },
        "triggersTypes": "redis,cpu",
        "authenticationsTypes": "",
        "triggersActivity": {"s0-redis-work": {"isActive": True}},
        "externalMetricNames": ["s0-redis-work"],
        "resourceMetricNames": ["cpu"],
        "health": {"s0-redis-work": {"numberOfFailures": 0, "status": "Happy"}},
        "originalReplicaCount": 0,
        "hpaName": "keda-hpa-work",
        "lastActiveTime": timestamp(START),
        "replicas": 3,
        "busy": 1,
        "backlog": 8,
    }


@pytest.mark.parametrize(
    ("spec", "readings", "kind", "expected"),
    [
        ({}, [1], "Ready", ("True", "ScaledObjectReady")),
        ({}, [None], "Ready", ("False", "TriggerError")),
        ({"names": "ab"}, [None, 0], "Ready", ("False", "TriggerError")),
        ({"names": "ab"}, [None, 1], "Ready", ("Unknown", "PartialTriggerError")),
        ({"fallback": FALLBACK}, [None], "Ready", ("Unknown", "PartialTriggerError")),
        ({"advanced": formula("1 / a")}, [0], "Ready", ("False", "FormulaError")),
        ({}, [1], "Active", ("True", "ScalerActive")),
        ({}, [0], "Active", ("False", "ScalerCooldown")),
        ({"cooldownPeriod": 5}, [0], "Active", ("False", "ScalerNotActive")),
        ({"minReplicaCount": 1}, [0], "Active", ("False", "ScalerNotActive")),
        ({}, [None], "Active", ("Unknown", "UnknownState")),
        ({"fallback": FALLBACK}, [None], "Fallback", ("True", "FallbackExists")),
        ({"fallback": FALLBACK}, [1], "Fallback", ("False", "NoFallbackFound")),
        ({}, [1], "Paused", ("False", "ScaledObjectUnpaused")),
        ({"keda": {"paused": "true"}}, [1], "Paused", ("True", "ScaledObjectPaused")),
        ({"keda": {"paused-scale-in": "true"}}, [1], "Paused", ("True", "ScaledObjectPaused")),
        ({"keda": {"paused": "true"}}, [1], "Active", ("True", "ScalerActive")),
        ({"keda": {"paused": "true"}}, [None], "Ready", ("True", "ScaledObjectReady")),
        ({}, [1], "Limited", ("False", "NotLimited")),
        ({}, [500], "Limited", ("True", "MaxReplicaCount")),
    ],
)
def test_conditions(spec, readings, kind, expected):
    world = World(scaled_object(**spec), 2, *readings).run(60)
    assert stated(status(world))[kind][:2] == expected


def test_a_trigger_that_cannot_be_set_up_fails_the_check_and_its_error_stays_text():
    found = status(World(scaled_object(), 2, None).run(), setup_failed=True)
    _, reason, message = stated(found)["Ready"]
    assert reason == "ScaledObjectCheckFailed"
    assert message.startswith("trigger a: refused")
    assert message.isprintable()


def test_what_is_unknown_is_left_out_and_never_zero():
    world = World(scaled_object(), 2, None).run()
    assert "backlog" not in status(world)
    why = NotReady("ScaledObjectCheckFailed", "there is no Deployment work")
    held = status(world, plan=Plan(), workload=None, not_ready=why, triggers=())
    assert not {"replicas", "busy", "backlog"} & held.keys()
    assert stated(held)["Ready"] == ("False", *[why.reason, why.message])


def test_a_paused_count_of_zero_is_shown():
    world = World(scaled_object(keda={"paused-replicas": "0"}), 0, 0).run()
    assert status(world)["pausedReplicaCount"] == 0


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (("True", "ValidMetricFound", ""), ("True", "HPAActive")),
        (("False", "ScalingDisabled", "zero"), ("True", "ScalingDisabled")),
        (("False", "FailedGetExternalMetric", "503"), ("False", "FailedGetExternalMetric")),
        (("False", "", ""), ("False", "HPAMetricsUnavailable")),
    ],
)
def test_the_hpas_own_condition_is_passed_on(given, expected):
    world = World(scaled_object("keda.sh"), 2, 2).run()
    assert stated(status(world, hpa=HpaReport("h", given)))["HPAActive"][:2] == expected


@pytest.mark.parametrize("count", [0, 3, None])
def test_a_steady_state_leaves_the_status_as_it_is(count):
    world = World(scaled_object(fallback=FALLBACK), 3, count).run(400)
    first = status(world)
    assert status(world.run(100), first) == first
    assert reasons(first, first) == []


def test_last_active_time_is_when_the_work_ended():
    world = World(scaled_object(), 1, 1).run()
    active = status(world)
    ended = status(world.run(50).read(0).run(20), active)
    assert ended["lastActiveTime"] == timestamp(START + 50)


def test_work_that_active_never_showed_still_moves_last_active_time():
    world = World(scaled_object(), 1, 0).run(5)
    first = status(world.busy(0).run(1).idle(0).run(1))
    later = status(world.run(100).busy(0).run(1).idle(0).run(1), first)
    assert [each["lastActiveTime"] for each in (first, later)] == [
        timestamp(START + 6),
        timestamp(START + 108),
    ]


def test_each_change_is_one_event():
    world, stored, told = World(scaled_object(fallback=FALLBACK), 1, 1), {}, []
    paused = scaled_object(fallback=FALLBACK, keda={"paused": "true"})
    for change in (
        lambda: world,
        lambda: world.read(None),
        lambda: world.read(1),
        lambda: world.edit(paused),
        lambda: world.edit(scaled_object(fallback=FALLBACK)),
    ):
        before, stored = stored, status(change().run(60), stored)
        told.append(reasons(before, stored))
    assert told == [
        ["ScaledObjectReady", "KEDAScalersStarted"],
        ["KEDAScalerFailed", "ScaledObjectFallbackActivated"],
        ["ScaledObjectReady", "ScaledObjectFallbackDeactivated"],
        ["ScaledObjectPaused"],
        ["ScaledObjectUnpaused"],
    ]


def test_a_writer_that_it_stands_back_for_is_named():
    world = World(scaled_object(), 6, 6).run()
    before = status(world)
    for _ in range(3):
        world.overwrite(2).run(5)
    [event] = events_between(before, status(world, before))
    assert (event.type, event.reason) == ("Warning", "ScaledObjectOtherWriter")
    assert '"argocd"' in event.message


def test_a_note_is_told_once_for_each_edit():
    world, notes = World(scaled_object(), 1, 1).run(), [Problem("spec.cooldownPeriod", "idle")]
    first = status(world)
    pairs = [({}, first), (first, first), (first, status(world, first, generation=2))]
    assert [reasons(*pair, notes).count("KEDAScalerInfo") for pair in pairs] == [1, 0, 1]
