import json
import re
import typing

import pytest

from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.api.status import NotReady
from jobtide.cli.explain_view import show
from jobtide.controller.explanation import Listing
from jobtide.scaledjob.explanation import live, stored
from jobtide.scaledjob.planner.decision import Limit, Slots
from jobtide.scaledjob.planner.jobs import Stuck, StuckReason
from jobtide.scaledjob.status import events_between, status_of
from tests.scaledjob.planner.kit import Planner, finished, waiting
from tests.scaledjob.planner.kit import scaled_job as planned
from tests.support.manifests import redis_trigger, scaled_job
from tests.tools.explain.reports import NOW, job, listed, report

PAUSED = {"annotations": {"autoscaling.keda.sh/paused": "true"}}
UNPULLED = job(phase="Pending", stuck=Stuck("ImagePull", "cannot pull worker:1", NOW))
TWO = scaled_job(redis_trigger(), redis_trigger(list_name="other"))
STATES = [
    ("Idle", scaled_job(), [listed(0)], {}, None),
    ("Active", scaled_job(), [listed(3)], {}, None),
    ("Running", scaled_job(), [listed(0)], {"jobs": [job()]}, None),
    ("Finishing", scaled_job(), [listed(0)], {"jobs": [job(deleted=True)]}, None),
    ("AtMaximum", scaled_job(maxReplicaCount=2), [listed(3)], {}, "Raise maxReplicaCount"),
    ("TriggerError", scaled_job(), ["refused"], {}, "can reach the server"),
    ("TriggerError", TWO, [listed(1), "refused"], {}, "can reach the server"),
    ("Paused", scaled_job(metadata=PAUSED), [], {}, "resume sj.jobtide.sh/work -n default"),
    ("Stuck", scaled_job(maxReplicaCount=1), [listed(3)], {"jobs": [UNPULLED]}, "imagePullSecrets"),
    ("Backoff", scaled_job(), [listed(3)], {"decided": {"backoff": "failing"}}, "jobtide retry"),
    (
        "Refused",
        scaled_job(),
        [listed(3)],
        {"decided": {"limit": Limit("CreateRefused", "exceeded quota")}},
        "Raise the quota",
    ),
    (
        "NotReady",
        scaled_job(),
        [],
        {"not_ready": NotReady("ScaledJobCheckFailed", "spec.x: bad")},
        "jobtide validate",
    ),
    (
        "Waiting",
        scaled_job(),
        [],
        {"not_ready": NotReady("WaitingForNamesake", "the namesake is not paused")},
        "pause sj.keda.sh/work -n default",
    ),
]


@pytest.mark.parametrize(
    ("count", "why"),
    [
        (0, "no trigger shows work, and minReplicaCount keeps spare Jobs"),
        (1, "there is work, and nothing holds Jobs back"),
    ],
)
def test_spare_workers_are_not_called_work(count, why):
    manifest = scaled_job(minReplicaCount=2)
    made = report(listed(count), manifest=manifest)
    read = stored.explain(manifest | {"status": status_of(made, {}, NOW)}, made.jobs)
    assert live.explain(made, NOW).why == read.why == why


def reasons(explanation):
    return [finding.reason for finding in explanation.findings]


@pytest.mark.parametrize(
    ("state", "manifest", "readings", "fields", "advice"), STATES, ids=[row[0] for row in STATES]
)
def test_the_operator_and_its_status_give_one_verdict(state, manifest, readings, fields, advice):
    made = report(*readings, manifest=manifest, **fields)
    told = live.explain(made, NOW)
    read = stored.explain(manifest | {"status": status_of(made, {}, NOW)}, made.jobs)
    assert told.state == state
    assert advice in told.findings[0].advice if advice else not told.findings
    for field in ("state", "why", "findings", "slots", "backlog", "revisions"):
        assert getattr(read, field) == getattr(told, field)


@pytest.mark.parametrize(
    ("strategy", "reading", "wakeup", "want"),
    [
        ("exact", listed(3), "client tracking", []),
        ("exact", listed(3), "polling only", []),
        ("exact", listed(3), "polling only: LISTEN failed: refused", ["NoWakeups"]),
        ("exact", listed(3, active=False), "a timer", ["BelowActivation"]),
        ("exact", listed(3, blind_spot="it is refused. Allow it."), "a timer", ["BlindSpot"]),
        ("default", listed(3), "polling only", []),
    ],
)
def test_causes_that_are_no_error_are_named(strategy, reading, wakeup, want):
    manifest = scaled_job(scalingStrategy={"strategy": strategy})
    made = report(reading, manifest=manifest, jobs=[job()], wakeup=wakeup)
    assert reasons(live.explain(made, NOW)) == want


def test_slots_are_split_by_revision():
    manifest = scaled_job(metadata={"generation": 2})
    current = parse_scaled_job(manifest).revision
    jobs = [
        job("a", revision=current, generation=2, phase="Pending"),
        job("b", revision="old", generation=1),
        job("c", revision="old", generation=1, deleted=True),
        job("d", inherited=True),
        job("e", revision="older", generation=1, outcome="succeeded", phase="Succeeded"),
    ]
    told = live.explain(report(listed(0), manifest=manifest, jobs=jobs), NOW)
    assert [(r.role, r.revision, r.slots) for r in told.revisions] == [
        ("current", current, Slots(1, 0, 0)),
        ("inherited", "", Slots(0, 1, 0)),
        ("outdated", "old", Slots(0, 1, 1)),
    ]


ACTIVE = [{"type": "Ready", "status": "True"}, {"type": "Active", "status": "True"}]
OURS = [*ACTIVE, {"type": "Limited", "status": "False"}]


@pytest.mark.parametrize(
    ("status", "state", "want"),
    [
        (None, "Unknown", ["NoStatus"]),
        ({"conditions": ACTIVE}, "Active", ["ServedByKeda"]),
        ({"conditions": OURS}, "Active", []),
        ({"conditions": OURS, "observedGeneration": 1}, "Active", ["StaleStatus"]),
        ({"conditions": "many", "backlog": "some"}, "Unknown", ["NoStatus"]),
    ],
)
def test_a_status_that_tells_little_gives_no_zeros(status, state, want):
    read = stored.explain(scaled_job(metadata={"generation": 2}) | {"status": status}, None)
    assert (read.state, reasons(read), read.backlog, read.slots) == (state, want, None, None)


def test_an_invalid_spec_is_explained_with_no_operator():
    read = stored.explain(scaled_job(maxReplicaCount=-1), [])
    assert (read.state, reasons(read)) == ("NotReady", ["ScaledJobCheckFailed", "NoStatus"])
    assert "spec.maxReplicaCount" in read.why


async def test_the_screen_shows_the_reading_the_slots_the_sum_and_the_fix(serve, monkeypatch):
    monkeypatch.setattr("jobtide.operator.routes.time.time", lambda: NOW)
    jobs = [job(revision="0123456789abcdef"), job("work-2", revision="0123456789abcdef")]
    operator = await serve(report(listed(5), manifest=scaled_job(maxReplicaCount=2), jobs=jobs))
    result = await operator.run("explain", "work")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "default/work  jobtide.sh, strategy exact, gradual rollout, polls every 30 s",
        "AtMaximum  more Jobs are wanted than the 2 that maxReplicaCount allows",
        "",
        "TRIGGER   COUNT  WAITING  HELD  PER JOB  READ     WAKE-UP",
        "s0-redis      5        5     ?        1  2 s ago  client tracking",
        "",
        "REVISION             STARTING  RUNNING  TERMINATING",
        "0123456789 outdated         0        2            0",
        "",
        "Decision  Wants 5 more Jobs (1 s ago): 5 items are waiting,"
        " which at 1 per Job needs 5 Jobs",
        "Slots     2 of 2 in use",
        "Jobs      0 created, 0 succeeded, 0 failed since this operator took over",
        "",
        "To do     Raise maxReplicaCount if the cluster has room. That restarts nothing.",
    ]


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("work", ["jobtide.sh", "keda.sh"]),
        ("sj/work", ["jobtide.sh", "keda.sh"]),
        ("scaledjob.keda.sh/work", ["keda.sh"]),
    ],
)
async def test_namesakes_are_both_shown_unless_a_group_is_named(serve, name, groups):
    manifests = [scaled_job(group="keda.sh"), scaled_job(), scaled_job(name="other")]
    operator = await serve(*(report(manifest=manifest) for manifest in manifests))
    result = await operator.run("explain", name, "-o", "json")
    assert [item["group"] for item in json.loads(result.stdout)["items"]] == groups


@pytest.mark.parametrize(
    ("spec", "rollout"),
    [
        ({}, "gradual"),
        ({"group": "keda.sh"}, None),
        ({"group": "keda.sh", "rolloutStrategy": "default"}, "immediate"),
    ],
)
def test_with_no_operator_the_rollout_is_told_unless_a_flag_may_choose_it(spec, rollout):
    assert stored.explain(scaled_job(**spec), []).rollout == rollout


@pytest.mark.parametrize("reason", typing.get_args(StuckReason))
def test_a_stuck_job_has_advice_that_is_never_to_raise_the_maximum(reason):
    decided = {"stuck": (("work-1", Stuck(reason, "why", NOW)),)}
    made = report(listed(3), manifest=scaled_job(maxReplicaCount=1), jobs=[job()], decided=decided)
    told = live.explain(made, NOW)
    assert (made.plan.limit.reason, told.state, reasons(told)) == (
        "MaxReplicaCount",
        "Stuck",
        [reason],
    )
    assert told.findings[0].advice


def test_silent_jobs_are_named_by_the_operator_and_by_its_status():
    made = report(listed(1), jobs=[job(silent=True)])
    status = status_of(made, {}, NOW)
    [stuck] = [condition for condition in status["conditions"] if condition["type"] == "Stuck"]
    assert (stuck["status"], stuck["reason"]) == ("True", "JobsNotTaking")
    for told in (
        live.explain(made, NOW),
        stored.explain(scaled_job() | {"status": status}, made.jobs),
    ):
        assert (told.state, "Job work-1" in told.why) == ("Stuck", True)


@pytest.mark.parametrize(
    ("suspended", "said"), [(True, "is suspended"), (False, "has yet to start")]
)
def test_status_names_a_job_that_work_waits_for(suspended, said):
    made = report(listed(1), jobs=[job(phase="Pending", suspended=suspended)])
    assert f"there is work to do; Job work-1 {said}" in json.dumps(status_of(made, {}, NOW))


def test_a_job_that_could_be_hung_behind_a_count_of_held_work_is_named():
    made = report(listed(1, includes_held=True, waiting=None), jobs=[job()])
    told = live.explain(made, NOW)
    assert (told.state, reasons(told)) == ("Active", ["NoEvidence"])
    assert "whether Job work-1 has taken any" in json.dumps(status_of(made, {}, NOW))


@pytest.mark.parametrize(
    ("holders", "line"),
    [(["work-2"], "Busy      work-2"), ([], "Busy      no Job is named"), (None, None)],
)
def test_explain_shows_which_jobs_are_known_to_be_busy(holders, line, capsys):
    reading = listed(0, held=1, holders=None if holders is None else frozenset(holders))
    show(Listing([live.explain(report(reading, jobs=[job("work-1"), job("work-2")]), NOW)]))
    printed = capsys.readouterr().out
    assert line in printed if line else "Busy" not in printed


def test_each_longer_backoff_gets_an_event_that_gives_its_delay():
    planner, events, status = Planner(planned()), [], {}
    jobs = [finished("failed") for _ in range(3)]
    planner(waiting(1))
    for after in range(1, 300):
        decided = planner(waiting(1), jobs=jobs, after=after)
        jobs += [finished("failed", ago=-after, ran=0) for _ in decided.create]
        before, status = status, status_of(report(listed(1), plan=decided), status, NOW)
        events += [e.message for e in events_between(before, status) if "Backoff" in e.reason]
    delays = [int(re.search(r"is now (\d+) s", message)[1]) for message in events]
    assert delays == [1, 2, 4, 8, 16, 32, 64, 128, 256]
