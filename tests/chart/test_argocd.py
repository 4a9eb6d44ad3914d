"""Argo CD's health check, run in Lua 5.1 on the statuses that the operator writes."""

import json
import subprocess
from types import SimpleNamespace

import pytest
import yaml

from jobtide.api.ref import Ref
from jobtide.api.status import NotReady
from jobtide.scaledjob.planner.decision import Limit, Plan
from jobtide.scaledjob.planner.jobs import Stuck
from jobtide.scaledjob.report import Report, Totals
from jobtide.scaledjob.status import status_of
from jobtide.scaledobject import status as of_scaled_object
from tests.support.chart import ROOT
from tests.support.programs import program
from tests.tools.explain.object_reports import (
    BLIND,
    FALLBACK,
    FIGHTING,
    object_report,
    paused,
    pod,
    scaled_object,
)
from tests.tools.explain.reports import listed
from tests.tools.explain.rollout_reports import (
    NO_NODE,
    NO_POOL,
    POOL_FULL,
    canary_report,
    failed_canary_report,
)


def lua(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"[{lua(key)}]={lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ",".join(map(lua, value)) + "}"
    return json.dumps(value, ensure_ascii=False)


def health(status, generation=1, kind="ScaledJob"):
    checks = yaml.safe_load((ROOT / "deploy/argocd/health.yaml").read_text())["data"]
    script = checks[f"resource.customizations.health.jobtide.sh_{kind}"]
    obj = {"metadata": {"generation": generation}} | ({"status": status} if status else {})
    # Argo CD withholds most of the standard library.
    program_text = f"""
        local globals = {{obj = {lua(obj)}, ipairs = ipairs}}
        local found = setfenv(assert(loadstring({lua(script)})), globals)()
        io.write(found.status, "\\n", found.message)
    """
    printed = subprocess.check_output([program("lua"), "-"], input=program_text, text=True)
    return tuple(printed.split("\n"))


def status(*, not_ready=None, paused=False, triggers=(), **plan):
    report = Report(
        ref=Ref("jobtide.sh", "ScaledJob", "media", "work"),
        generation=1,
        at=0,
        scaled_job=None,
        paused=paused,
        not_ready=not_ready,
        warnings=(),
        triggers=triggers,
        plan=Plan(**plan),
        jobs=(),
        totals=Totals(),
    )
    return status_of(report, {}, 0)


def trigger(error=""):
    seen = None if error else SimpleNamespace(active=True)
    return SimpleNamespace(name="a", metric="a", error=error, observation=seen, setup_failed=False)


@pytest.mark.parametrize(
    ("state", "verdict", "message"),
    [
        ({}, "Healthy", "ready to scale"),
        ({"limit": Limit("MaxReplicaCount", "full")}, "Healthy", "ready to scale"),
        ({"paused": True}, "Suspended", "no Job is created"),
        ({"not_ready": NotReady("ScaledJobCheckFailed", "bad"), "paused": True}, "Degraded", "bad"),
        ({"not_ready": NotReady("RolloutHeld", "refused")}, "Degraded", "refused"),
        ({"not_ready": NotReady("TemplateNotTried", "later", False)}, "Progressing", "later"),
        ({"not_ready": NotReady("WaitingForNamesake", "pause it")}, "Progressing", "pause it"),
        ({"triggers": (trigger("down"),)}, "Degraded", "down"),
        ({"triggers": (trigger("down"), trigger())}, "Degraded", "down"),
        ({"backoff": "5 Jobs failed"}, "Degraded", "5 Jobs failed"),
        ({"stuck": (("work-1", Stuck("ImagePull", "no image", 0)),)}, "Progressing", "no image"),
        ({"waiting": (("work-1", NO_NODE),)}, "Healthy", "waits for a node"),
        ({"active": True, "unstarted": "Job work-1 has yet to start"}, "Healthy", "ready to scale"),
        ({"limit": POOL_FULL}, "Healthy", "JobPool gpus"),
        ({"limit": NO_POOL}, "Degraded", "no JobPool gpus"),
        ({"limit": Limit("OncePerWindow", "used")}, "Healthy", "ready to scale"),
        ({"maybe_idle": ("work-1",)}, "Healthy", "ready to scale"),
        ({"paused": True, "triggers": (trigger("down"),)}, "Suspended", "no Job is created"),
    ],
)
def test_health_follows_the_conditions(state, verdict, message):
    found, text = health(status(**state))
    assert found == verdict
    assert message in text


@pytest.mark.parametrize(
    ("case", "verdict", "message"),
    [
        (canary_report(), "Progressing", "is being proven"),
        (canary_report(0), "Healthy", "waits for work"),
        (
            canary_report(running="work-1", decided={"waiting": (("work-1", NO_NODE),)}),
            "Healthy",
            "waits for capacity",
        ),
        (failed_canary_report(), "Degraded", "exit code 1"),
    ],
)
def test_only_a_canary_that_has_work_and_capacity_is_progressing(case, verdict, message):
    found, text = health(status_of(case[1], {}, 0), generation=2)
    assert found == verdict
    assert message in text


@pytest.mark.parametrize(
    ("report", "verdict", "message"),
    [
        (object_report(listed(500)), "Healthy", "ready to scale"),
        (object_report(listed(0), pods=[pod("a", busy_for_s=5)]), "Healthy", "ready to scale"),
        (object_report(manifest=paused(paused_replicas="2")), "Suspended", "stays at 2"),
        (object_report(manifest=paused(paused_scale_in="true")), "Suspended", "no scale-in"),
        (object_report(not_ready=NotReady("ScaledObjectCheckFailed", "bad")), "Degraded", "bad"),
        (object_report(not_ready=NotReady("WaitingForNamesake", "wait")), "Progressing", "wait"),
        (object_report("down"), "Degraded", "down"),
        (
            object_report("down", manifest=scaled_object(fallback=FALLBACK), failures=(4,)),
            "Degraded",
            "down",
        ),
        (object_report(listed(1), writes=FIGHTING), "Degraded", '"argocd" keeps setting'),
        (object_report(listed(1), hpa=BLIND), "Progressing", "no metrics API"),
    ],
)
def test_a_scaled_objects_health_follows_its_conditions(report, verdict, message):
    stored = of_scaled_object.status_of(report, {}, 0)
    found, text = health(stored, kind="ScaledObject")
    assert found == verdict
    assert message in text
    assert health(stored, generation=2, kind="ScaledObject")[0] == "Progressing"


@pytest.mark.parametrize("stored", [None, status()], ids=["no status", "the last version's"])
def test_a_version_that_the_operator_has_not_seen_is_progressing(stored):
    assert health(stored, generation=2)[0] == "Progressing"
