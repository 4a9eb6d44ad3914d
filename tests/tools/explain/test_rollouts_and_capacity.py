"""Canaries, waits for capacity, windows and pauses: in conditions, events and explanations."""

import json

import pytest
from msgspec.structs import replace
from rich.console import Console

from jobtide.api.ref import Ref
from jobtide.api.status import NotReady, stated, timestamp
from jobtide.cli.explain_view import show
from jobtide.controller.explanation import Failure, Listing
from jobtide.scaledjob.explanation import live, stored
from jobtide.scaledjob.explanation.diagnosis import blockers
from jobtide.scaledjob.planner.capacity import Wait
from jobtide.scaledjob.planner.decision import Limit, Slots
from jobtide.scaledjob.planner.share import Share
from jobtide.scaledjob.status import conditions, events_between, status_of
from tests.support.manifests import scaled_job
from tests.tools.explain.reports import NOW, job, listed, report
from tests.tools.explain.rollout_reports import (
    CANARIED,
    CRASHED,
    NEW,
    NO_NODE,
    NO_POOL,
    POOL_FULL,
    PROVEN,
    canary_report,
    failed_canary_report,
)

PAUSED = {"metadata": {"annotations": {"autoscaling.keda.sh/paused": "true"}, "generation": 2}}


def plain(*readings, spec=None, jobs=(), **decided):
    manifest = scaled_job(**spec or {})
    return manifest, report(*readings or [listed(3)], manifest=manifest, jobs=jobs, decided=decided)


def pending(**options):
    return plain(jobs=[job(phase="Pending")], waiting=(("work-1", NO_NODE),), **options)


def events(*reports):
    """Those that follow the first report's."""
    found, status = [], status_of(reports[0], {}, NOW)
    for each in reports[1:]:
        before, status = status, status_of(each, status, NOW)
        found += events_between(before, status)
    return [(event.type, event.reason) for event in found]


@pytest.mark.parametrize(
    ("state", "case", "said", "advice"),
    [
        ("Canary", canary_report(running="work-1"), f"{NEW} is being proven in Job work-1", ""),
        ("Canary", canary_report(0), "waits for work", ""),
        ("Canary", canary_report(failures=1, **CRASHED), "1 of 3 tries failed", ""),
        (
            "CanaryFailed",
            failed_canary_report(old_jobs=2),
            f"revision {NEW} is given up after 3 failed canaries, so new Jobs get the proven"
            f" revision {PROVEN}; the last was Job work-0: container worker ended with exit code 1",
            "jobtide retry sj.jobtide.sh/work -n default",
        ),
        ("WaitingForCapacity", pending(), "Job work-1 waits for a node: 0/1", "If none can ever"),
        ("WaitingForCapacity", pending(spec={"maxReplicaCount": 1}), "a node", "If none can ever"),
        (
            "WaitingForCapacity",
            plain(jobs=[job(phase="Pending", suspended=True)]),
            "Job work-1 waits for admission",
            "look at the queue",
        ),
        ("WaitingForCapacity", plain(limit=POOL_FULL), "JobPool gpus", "maxJobs"),
        ("NoPool", plain(limit=NO_POOL), "there is no JobPool gpus", "spec.pool"),
        ("WindowUsed", plain(limit=Limit("OncePerWindow", "used")), "used", "jobtide start"),
        ("Active", plain(maybe_idle=("b", "a")), "cannot tell: a; b", "kubectl delete job"),
        ("Paused", plain(listed(7), spec=PAUSED), "no Job is created", "jobtide resume"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isalpha() else "",
)
def test_the_operator_and_its_status_tell_one_story(state, case, said, advice):
    manifest, made = case
    told = live.explain(made, NOW)
    read = stored.explain(manifest | {"status": status_of(made, {}, NOW)}, made.jobs)
    [finding] = told.findings
    assert (told.state, said in finding.message, advice in finding.advice) == (state, True, True)
    for field in ("state", "why", "findings", "slots", "backlog", "revisions"):
        assert getattr(read, field) == getattr(told, field)
    assert conditions(made)["Stuck"][0] == "False"


def test_both_revisions_of_a_canary_rollout_are_marked_even_with_no_jobs():
    told = live.explain(failed_canary_report(old_jobs=2)[1], NOW)
    assert [(r.role, r.revision, r.slots) for r in told.revisions] == [
        ("canary", NEW, Slots()),
        ("proven", PROVEN, Slots(running=2)),
    ]


@pytest.mark.parametrize(
    ("options", "awaited"),
    [
        pytest.param({}, None, id="work waits"),
        pytest.param({"backlog": 0, "running": "work-1"}, None, id="it took the last message"),
        pytest.param({"backlog": 0}, "work", id="the queue is empty"),
        pytest.param({"backlog": 0, "old_jobs": 2}, "work", id="only old Jobs run"),
        pytest.param(
            {"backlog": 0, "running": "work-1", "spec": {"minReplicaCount": 1}},
            "work",
            id="it is a spare",
        ),
        pytest.param(
            {"old_jobs": 2, "spec": {"maxReplicaCount": 2}}, "a slot", id="at the maximum"
        ),
        pytest.param({"old_jobs": 1, "spec": {"maxReplicaCount": 2}}, None, id="between two tries"),
        pytest.param({"decided": {"limit": POOL_FULL}}, "a slot", id="the pool is full"),
        pytest.param(
            {"running": "work-1", "decided": {"waiting": (("work-1", NO_NODE),)}},
            "capacity",
            id="it has no node",
        ),
        pytest.param({"spec": PAUSED}, "the end of the pause", id="paused"),
    ],
)
def test_a_canary_that_may_wait_for_ever_says_for_what(options, awaited):
    value, reason, message = conditions(canary_report(**options)[1])["Canary"]
    assert (value, reason) == ("True", "CanaryWaiting" if awaited else "CanaryProving")
    assert f"waits for {awaited}" in message if awaited else "is being proven" in message


def test_each_turn_of_a_rollout_has_one_event():
    settled = plain(spec=CANARIED)[1]
    proving, failed = canary_report()[1], failed_canary_report()[1]
    running = canary_report(running="work-1")[1]
    assert events(settled, proving, running, failed, failed, proving, settled, settled) == [
        ("Normal", "ScaledJobCanaryProving"),
        ("Warning", "ScaledJobCanaryFailed"),
        ("Normal", "ScaledJobCanaryProving"),
        ("Normal", "ScaledJobCanaryProven"),
    ]


@pytest.mark.parametrize(
    "after",
    [
        pytest.param(plain(spec=CANARIED | {"image": "old"})[1], id="undone"),
        pytest.param(plain()[1], id="another strategy"),
        pytest.param(
            replace(
                plain(spec=CANARIED)[1], not_ready=NotReady("RecordUnavailable", "down", False)
            ),
            id="not known",
        ),
    ],
)
def test_a_rollout_that_ends_otherwise_is_not_called_proven(after):
    assert ("Normal", "ScaledJobCanaryProven") not in events(canary_report()[1], after)


def test_a_wait_is_no_warning_but_a_missing_pool_is():
    reports = [case[1] for case in (plain(), pending(), pending(), plain(), plain(limit=NO_POOL))]
    assert events(*reports) == [
        ("Normal", "ScaledJobWaitingForCapacity"),
        ("Warning", "ScaledJobPoolUnavailable"),
    ]


def test_the_text_of_a_wait_depends_on_no_order_and_no_time():
    waiting = [(f"work-{n}", Wait("Node", f"message {n}", NOW + n)) for n in range(9)]
    waiting.append(("held", Wait("Admission", "it is suspended", NOW)))
    first = status_of(plain(waiting=tuple(waiting), limit=POOL_FULL)[1], {}, NOW)
    again = plain(waiting=tuple(reversed(waiting)), limit=POOL_FULL)[1]
    assert status_of(again, first, NOW + 60)["conditions"] == first["conditions"]
    assert stated(first)["WaitingForCapacity"] == (
        "True",
        "Node",
        "Job work-0 and 8 more wait for a node: message 0;"
        f" Job held waits for admission: it is suspended; {POOL_FULL.message}",
    )


def test_a_window_that_closed_without_its_jobs_is_told_of_with_no_operator_too(capsys):
    words = "the window that opened at noon closed with only 1 of its 3 Jobs"
    manifest, made = plain(listed(0), window=words)
    read = stored.explain(manifest | {"status": status_of(made, {}, NOW)}, made.jobs)
    show(Listing([live.explain(made, NOW), read]))
    assert capsys.readouterr().out.count(f"Window    {words}\n") == 2


def test_a_scaled_job_that_uses_none_of_it_has_none_of_these_conditions():
    assert not {"Canary", "WaitingForCapacity", "OutdatedJobs"} & set(conditions(plain()[1]))


def test_with_no_operator_the_jobs_say_whether_they_still_wait():
    manifest, made = pending()
    stale = manifest | {"status": status_of(made, {}, NOW)}
    assert stored.explain(stale, [job()]).state == "Active"
    assert stored.explain(stale, None).state == "WaitingForCapacity"
    suspended = [job(phase="Pending", suspended=True)]
    assert stored.explain(manifest, suspended).state == "WaitingForCapacity"


async def test_the_backlog_is_shown_while_paused(serve):
    operator = await serve(plain(listed(7), spec=PAUSED)[1])
    assert "Backlog   7\n" in (await operator.run("explain", "work")).stdout
    assert (await operator.run("top")).stdout.splitlines()[1].split()[:3] == ["work", "Paused", "7"]


def test_a_queue_that_is_down_during_a_pause_is_told_of_but_is_no_fault():
    up, down = plain(listed(0), spec=PAUSED)[1], plain("refused", spec=PAUSED)[1]
    assert conditions(down)["Ready"] == ("True", "ScaledJobReady", "trigger s0-redis: refused")
    assert events(plain(listed(0))[1], up, down) == [("Normal", "ScaledJobPaused")]
    told = live.explain(down, NOW)
    assert (told.state, told.backlog) == ("Paused", None)
    assert [finding.reason for finding in told.findings] == ["ScaledJobPaused", "TriggerError"]


async def test_each_members_share_is_shown(serve):
    def member(name, share, jobs=0):
        spec = {"name": name, "pool": {"name": share.pool, "weight": 2}}
        return plain(spec=spec, jobs=[job(f"{name}-{n}") for n in range(jobs)], pool=share)[1]

    operator = await serve(
        member("a", Share(pool="gpus", share=8 / 3, pool_used=7, max_jobs=8), jobs=3),
        member("b", Share(pool="typo", unavailable="there is no JobPool typo")),
        plain()[1],
    )
    rows = [line.split()[7:9] for line in (await operator.run("top")).stdout.splitlines()]
    assert rows == [["POOL", "SHARE"], ["gpus", "3/2.67"], ["typo", "0/?"], ["-", "-"]]
    assert (
        "Pool      gpus, with weight 2; its share is 2.67 of 8 slots, and all members hold 7\n"
        in (await operator.run("explain", "a")).stdout
    )
    listing = json.loads((await operator.run("top", "-o", "json")).stdout)
    assert [item["pool"] for item in listing["items"]] == [
        {"name": "gpus", "weight": 2, "share": 8 / 3, "used": 7, "maxJobs": 8},
        {"name": "typo", "weight": 2, "share": None, "used": None, "maxJobs": None},
        None,
    ]


@pytest.mark.parametrize("width", [56, 80, 120])
@pytest.mark.parametrize("case", [failed_canary_report(), pending()], ids=["canary", "wait"])
def test_all_but_a_command_fits_on_the_screen(case, width, monkeypatch, capsys):
    terminal = Console(width=width, force_terminal=True, color_system=None)
    monkeypatch.setattr("jobtide.cli.explain_view.console", lambda: terminal)
    failure = Failure(job="work-0", reason="Error", time=timestamp(NOW), age_seconds=5)
    show(
        Listing([replace(live.explain(case[1], NOW), failures=(replace(failure, pod_gone=True),))])
    )
    shown = capsys.readouterr().out.splitlines()
    assert max(len(line) for line in shown if " -n default" not in line) <= width


@pytest.mark.parametrize(
    ("kind", "status", "reason"),
    [("Canary", "False", "CanaryFailed"), ("Backoff", "True", "JobsKeepEnding")],
)
def test_each_command_in_the_advice_names_its_object(kind, status, reason):
    ref = Ref("keda.sh", "ScaledJob", "media", "resize")
    [finding] = blockers(ref, {kind: (status, reason, "")}, [])
    assert (
        finding.advice.count("jobtide ") == finding.advice.count("sj.keda.sh/resize -n media") == 2
    )
