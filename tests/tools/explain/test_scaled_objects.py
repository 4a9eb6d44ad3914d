"""What `explain` and `top` say of a ScaledObject, from reports and from what is stored."""

import json
import typing

import pytest
from msgspec.structs import replace

from jobtide.api.status import NotReady
from jobtide.cli.explain_view import show
from jobtide.cli.top_view import TopTable, blanked
from jobtide.controller.explanation import Listing
from jobtide.scaledjob.explanation import live as jobs_live
from jobtide.scaledobject.explanation import live, stored
from jobtide.scaledobject.explanation.hpa import described
from jobtide.scaledobject.planner.decision import Plan
from jobtide.scaledobject.planner.limit import Limit
from jobtide.scaledobject.planner.snapshot import Stage
from jobtide.scaledobject.status import status_of
from tests.support.manifests import redis_trigger
from tests.support.workloads import NO_WINDOW
from tests.tools.explain.object_reports import (
    BLIND,
    CPU,
    DAY_S,
    FALLBACK,
    FIGHTING,
    SCALING,
    object_report,
    paused,
    pod,
    scaled_object,
    with_formula,
)
from tests.tools.explain.reports import NOW, job, listed, report

BUSY = [pod("a", busy_for_s=60), pod("b", busy_for_s=60)]


def refused(reason, message):
    return {"not_ready": NotReady(reason, message), "plan": Plan(reason=message)}


# Each has its readings, the rest of its report, its state, and a part of its reason and advice.
CASES = {
    "work": ([listed(3)], {}, "Active", "a trigger is active", None),
    "none": ([listed(0)], {}, "Idle", "no trigger is active", None),
    "not read yet": ([], {}, "Unknown", "the backlog is not known", None),
    "cooling": ([listed(0)], {"replicas": 1, "quiet_s": 10}, "Cooldown", "the cooldown is", None),
    "too much": (
        [listed(500)],
        {},
        "AtMaximum",
        "more than the maximum of 100",
        "Raise maxReplicaCount",
    ),
    "busy pods": ([listed(0)], {"pods": BUSY}, "Held", "are busy", "should be done by now"),
    "a busy pod that is not ready": (
        [listed(0)],
        {"pods": [pod("a", busy_for_s=60, stage=Stage.NOT_READY), pod("b")]},
        "Held",
        "pod a is busy and not ready",
        "Keep a worker ready",
    ),
    "a trigger down": (["refused"], {}, "TriggerError", "s0-redis: refused", "can reach"),
    "a fallback": (
        ["refused"],
        {"manifest": scaled_object(fallback=FALLBACK), "failures": (4,)},
        "Fallback",
        "the fallback is in use: trigger s0-redis: refused",
        "can reach",
    ),
    "a formula with no result": (
        [listed(1), listed(0)],
        {"manifest": with_formula("a / b")},
        "FormulaError",
        "divides by zero",
        "Change the formula",
    ),
    "a pause": (
        [],
        {"manifest": paused(paused_replicas="2")},
        "Paused",
        "stays at 2",
        "jobtide resume so.jobtide.sh/work -n default",
    ),
    "a pause one way": (
        [listed(3)],
        {"manifest": paused(paused_scale_out="true")},
        "Paused",
        "there is no scale-out",
        "work -n default --one-way",
    ),
    "another writer": ([listed(3)], {"writes": FIGHTING}, "OtherWriter", '"argocd" keeps', "Leave"),
    "a blind HPA": (
        [listed(3)],
        {"manifest": scaled_object(group="keda.sh"), "hpa": BLIND},
        "HPAError",
        "no metrics API",
        "kubectl describe hpa keda-hpa-work -n default",
    ),
    "no target": ([], refused("ScaledObjectCheckFailed", "no such"), "NotReady", "no such", "Put"),
    "no right": ([], refused("UpdateFailed", "forbidden"), "Refused", "forbidden", "rights"),
    "a namesake": (
        [],
        refused("WaitingForNamesake", "waits"),
        "Waiting",
        "waits",
        "kubectl annotate scaledobjects.keda.sh work -n default --overwrite",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_report_and_the_status_tell_the_same_story(case):
    readings, fields, state, why, advice = CASES[case]
    given = object_report(*readings, **fields)
    manifest = fields.get("manifest", scaled_object()) | {"status": status_of(given, {}, NOW)}
    for told in (live.explain(given, NOW), stored.explain(manifest, stored.Found(), NOW)):
        assert (told.state, told.replicas) == (state, given.workload.replicas)
        assert why in told.why
        assert advice in told.findings[0].advice if advice else not told.findings


@pytest.mark.parametrize("reason", typing.get_args(typing.get_type_hints(Limit)["reason"]))
def test_no_limit_passes_for_a_fault(reason):
    manifest = paused(paused_scale_in="true") if reason == "OneWayPause" else None
    given = object_report(listed(1), manifest=manifest)
    given = replace(given, plan=replace(given.plan, limit=Limit(reason, "why")))
    assert live.summarize(given).state in ("AtMaximum", "Held", "Paused")


@pytest.mark.parametrize(("count", "state"), [(4, "Active"), (5, "AtMaximum")])
def test_under_an_hpa_the_maximum_is_told_only_if_more_is_wanted(count, state):
    manifest = scaled_object(group="keda.sh", maxReplicaCount=4)
    given = object_report(listed(count), manifest=manifest, replicas=4, hpa=SCALING)
    assert live.summarize(given).state == state


@pytest.mark.parametrize(
    ("given", "reasons"),
    [
        (object_report(listed(2, active=False)), ["BelowActivation"]),
        (object_report(listed(2, active=False), manifest=scaled_object(minReplicaCount=1)), []),
        (object_report(listed(1), listed(0), manifest=with_formula()), ["BelowActivation"]),
        (object_report(listed(2, active=False), listed(0), manifest=with_formula()), []),
        (object_report(listed(0), manifest=paused(force_activation="true")), ["ForcedActive"]),
    ],
)
def test_what_holds_nothing_back_is_a_finding_and_no_state(given, reasons):
    told = live.explain(given, NOW)
    assert [finding.reason for finding in told.findings] == reasons
    assert told.state in ("Active", "Idle")


def test_on_hold_there_is_no_decision_and_busy_pods_are_unknown():
    given = object_report(pods=BUSY, **refused("OtherWriter", "an HPA also scales it"))
    told = live.explain(given, NOW)
    assert (told.replicas, told.busy, told.decision) == (2, None, None)
    assert "busy" not in status_of(given, {}, NOW)


def screen(item, capsys):
    show(Listing([item]))
    return capsys.readouterr().out.splitlines()


def test_the_screen_shows_the_sum_and_the_pods(capsys):
    manifest = scaled_object(
        redis_trigger(includesHeld="true"), advanced=NO_WINDOW, fallback=FALLBACK
    )
    pods = [*BUSY, pod("c"), pod("d", stage=Stage.PENDING)]
    given = object_report(listed(3), manifest=manifest, pods=pods)
    assert screen(live.explain(given, NOW), capsys) == [
        "default/work  jobtide.sh ScaledObject, scales Deployment/work, polls every 15 s",
        "Draining  a scale-in is under way, and its pods have been told",
        "",
        "TRIGGER   COUNT  WAITING  HELD  TARGET  READ     WAKE-UP",
        "s0-redis      3        ?     ?       1  2 s ago  client tracking",
        "",
        "Decision  Wants 3 replicas (1 s ago): s0-redis: 3 at 1 a replica is 3",
        "Replicas  4, with 3 ready; minimum 0, maximum 100",
        "Fallback  A trigger that fails more than 3 times in a row asks for 4 replicas",
        "Busy      a, b",
        "Draining  d",
        "Scaled    0 out, 0 in since this operator took over",
    ]


@pytest.mark.parametrize(
    ("given", "line"),
    [
        (
            object_report(listed(3), listed(4), manifest=with_formula("a +\n  b")),
            "Formula   a + b gives 7; the target is 2 a replica, and it is active above 1",
        ),
        (
            object_report(listed(0), replicas=1, quiet_s=239),
            "Cooldown  Ends in 60 s unless work comes; the count may then go to 0",
        ),
        (
            object_report(listed(3), manifest=scaled_object(CPU, redis_trigger()), hpa=SCALING),
            "Resource  The HPA keeps cpu at 60% of the request",
        ),
        (
            object_report(listed(3), manifest=scaled_object(CPU, redis_trigger()), hpa=SCALING),
            "HPA       keda-hpa-work may choose 3 to 100",
        ),
        (
            object_report("down", manifest=scaled_object(fallback=FALLBACK), failures=(2,)),
            "Fallback  A trigger that fails more than 3 times in a row asks for 4 replicas;"
            " 2 failures so far",
        ),
        (
            object_report(listed(3), manifest=scaled_object(group="keda.sh"), pods=BUSY),
            "Decision  Sets no count (1 s ago): s0-redis: 3 at 1 a replica is 3; the HPA sets the"
            " count",
        ),
        (object_report(listed(1), pods=[pod("a", busy_for_s=2 * DAY_S)]), "Overdue   a"),
        (
            object_report(listed(0), manifest=scaled_object(minReplicaCount=2), replicas=2),
            "Decision  Wants 2 replicas (1 s ago): s0-redis: 0 at 1 a replica is 0; the minimum"
            " is 2",
        ),
        (object_report(scaled_object=None, workload=None, plan=Plan()), "Replicas  ?"),
    ],
)
def test_the_screen_has_a_line_for(given, line, capsys):
    assert line in screen(live.explain(given, NOW), capsys)


def test_beside_keda_the_hpa_speaks_and_busy_pods_are_known_to_be_at_risk(capsys):
    ready = {"type": "Ready", "status": "True", "reason": "ScaledObjectReady"}
    active = {"type": "Active", "status": "True", "reason": "ScalerActive", "message": "active"}
    fallback = {"type": "Fallback", "status": "Unknown"}
    status = {"conditions": [ready, active, fallback], "hpaName": "keda-hpa-work"}
    manifest = scaled_object(group="keda.sh", maxReplicaCount=2) | {"status": status}

    def metrics(side, average, share):
        return [
            {"external": {"metric": {"name": "s0-redis-work"}, side: {"averageValue": average}}},
            {"resource": {"name": "cpu", side: {"averageUtilization": share}}},
        ]

    capped = {"type": "ScalingLimited", "status": "True", "reason": "TooManyReplicas"}
    hpa = {
        "metadata": {"name": "keda-hpa-work"},
        "spec": {"minReplicas": 1, "maxReplicas": 2, "metrics": metrics("target", "1", 60)},
        "status": {
            "desiredReplicas": 2,
            "currentMetrics": [metrics("current", "4500m", 0)[0], {"type": ""}],
            "conditions": [capped | {"message": "more than the maximum"}],
        },
    }
    found = stored.Found(replicas=2, pods=BUSY, hpa=described(hpa))
    told = stored.explain(manifest, found, NOW)
    assert [each.reason for each in told.findings] == [
        "MaxReplicaCount",
        "ServedByKeda",
        "NotSpared",
    ]
    assert (
        "HPA       keda-hpa-work may choose 1 to 2, and chose 2; s0-redis-work is 4500m a replica"
        " against 1 a replica; cpu is unknown against 60%; more than the maximum"
    ) in screen(told, capsys)


@pytest.mark.parametrize("status", [None, {"replicas": "x"}, {"health": 1}, {"conditions": 1}])
def test_a_status_that_tells_nothing_is_unknown(status):
    told = stored.explain(scaled_object() | {"status": status}, stored.Found(), NOW)
    assert (told.state, told.replicas, told.busy) == ("Unknown", None, None)
    assert told.why == "no operator has written this ScaledObject's status"


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("work", ["ScaledJob", "ScaledObject"]),
        ("sj/work", ["ScaledJob"]),
        ("so/work", ["ScaledObject"]),
        ("ScaledObject/work", ["ScaledObject"]),
        ("scaledobjects.jobtide.sh/work", ["ScaledObject"]),
    ],
)
async def test_a_kind_is_named_as_with_kubectl(serve, name, kinds):
    operator = await serve(object_report(listed(1)), report(listed(1)))
    told = json.loads((await operator.run("explain", name, "-o", "json")).stdout)
    assert [item["kind"] for item in told["items"]] == kinds
    assert ["write sj/work or so/work" in note for note in told["notes"]] == [True] * (
        len(kinds) - 1
    )


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (("explain", "sj/work"), 1, "no ScaledJob work in"),
        (("explain", "so.keda.sh/work"), 1, "no ScaledObject work in"),
        (("explain", "deploy/work"), 2, "write NAME, sj/NAME, so/NAME or"),
        (("top", "pods"), 2, "KIND: got 'pods'; write sj or so"),
        (("top", "sj"), 0, "No ScaledJobs in namespace default."),
    ],
)
async def test_another_kind_is_not_shown(serve, words, code, message):
    result = await (await serve(object_report())).run(*words)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr


@pytest.mark.parametrize("command", [("explain", "work"), ("top",)], ids=lambda c: c[0])
@pytest.mark.parametrize("output", ["text", "json"])
async def test_users_text_stays_text_and_no_secret_is_served(serve, command, output):
    hostile = "[red]\x1b]0;title\x07\u202e\n{name}"
    manifest = scaled_object(
        redis_trigger(password="hunter2") | {"name": hostile},
        metadata={"annotations": {"note": "hunter2"}, "labels": {"a": "hunter2"}},
    )
    odd = replace(BLIND, name=hostile, scaling_active=("False", hostile, hostile))
    given = object_report(hostile, manifest=manifest, pods=[pod(hostile, busy_for_s=1)], hpa=odd)
    shown = (await (await serve(given)).run(*command, "-o", output)).stdout
    assert "[red]" in shown
    assert shown.replace("\n", "").isprintable()
    assert "\n{name}" not in shown
    assert "hunter2" not in shown


async def test_top_has_each_kinds_columns(serve):
    operator = await serve(object_report(listed(3), pods=BUSY), report(listed(2), jobs=[job()]))
    assert (await operator.run("top", "--sort-by", "replicas")).stdout.splitlines() == [
        "NAME     STATE   BACKLOG  STARTING  RUNNING  TERMINATING  WANTED  REPLICAS  BUSY  MAX"
        "  WHY",
        "so/work  Active        3         -        -            -       5         2     2  100",
        "sj/work  Active        2         0        1            0       -         -     -  100",
    ]
    assert (await operator.run("top", "so")).stdout.splitlines() == [
        "NAME  STATE   BACKLOG  WANTED  REPLICAS  BUSY  MAX  WHY",
        "work  Active        3       5         2     2  100",
    ]


def test_top_fits_both_kinds_on_any_screen_and_keeps_no_number_through_an_outage():
    items = [
        live.summarize(object_report("down", pods=BUSY)),
        jobs_live.summarize(report(listed(2))),
    ]
    table = TopTable("name", with_namespaces=False)
    for width in range(20, 160):
        assert max(line.cell_len for line in table.fitted(items, width, 24)) <= width
    rows = table.whole(list(map(blanked, items))).plain.splitlines()[1:]
    assert [" ".join(row.split()) for row in rows] == [
        "sj/work Unknown ? ? ? ? - - - 100",
        "so/work Unknown ? - - - ? ? ? 100",
    ]
