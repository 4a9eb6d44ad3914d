"""Which of the shipped alerts fire, by promtool, when a scrape stays the same for two hours."""

import pytest
from msgspec.structs import replace

from jobtide.api.groups import PAUSED_ANNOTATION
from jobtide.api.status import NotReady
from jobtide.scaledjob.planner.decision import Limit
from jobtide.scaledjob.planner.jobs import Stuck
from jobtide.scaledjob.report import Totals
from tests.operator.eventful import GIVEN_UP, NO_POOL, SHARE
from tests.operator.test_scrape import OWN, text_of
from tests.support.manifests import scaled_job
from tests.support.monitoring import run_promtool
from tests.tools.explain.object_reports import object_report, paused
from tests.tools.explain.reports import NOW, job, listed, report

PAUSED = scaled_job(metadata={"annotations": {PAUSED_ANNOTATION: "true"}})
FULL = scaled_job(maxReplicaCount=1)
CRASHING = job(stuck=Stuck("CrashLoop", "exit code 1", NOW - 600))
NO_NODE = job(phase="Pending", stuck=Stuck("Unschedulable", "0/3 nodes are available", NOW - 600))
SUSPENDED = job(phase="Pending", suspended=True)
FAULTS = {
    "JobtideScaledJobNotReady": ([], {"not_ready": NotReady("ScaledJobCheckFailed", "bad")}),
    "JobtideTriggerFailing": (["connection refused"], {}),
    "JobtideCreatesFailing": ([listed(5)], {"create_failure": Limit("CreateRefused", "quota")}),
    "JobtideJobsStuck": ([listed(5)], {"jobs": [CRASHING]}),
    "JobtideBackingOff": ([listed(5)], {"decided": {"backoff": "Jobs keep failing"}}),
    "JobtideJobsFailing": ([listed(5)], {"totals": Totals(failed=1)}),
    "JobtideCanaryFailed": ([listed(5)], {"decided": {"canary": GIVEN_UP}}),
    "JobtidePoolUnavailable": ([listed(5)], {"decided": {"pool": NO_POOL}}),
    "JobtideAtMaximum": ([listed(5)], {"decided": {"limit": Limit("MaxReplicaCount", "")}}),
}


@pytest.fixture
def check(tmp_path):
    """Checks that just these alerts fire. A counter rises by its value every minute."""

    async def check(found, *alerts, **more):
        lines = (await text_of(found)).splitlines()
        samples = [line.rpartition(" ") for line in lines if line.startswith("jobtide_")]
        series = [
            {"series": name, "values": f"{value}+{value if '_total{' in name else 0}x120"}
            for name, _, value in samples
        ]
        firing = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "2h",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in alerts],
        }
        run_promtool(tmp_path, input_series=series, promql_expr_test=[firing], **more)

    return check


@pytest.mark.parametrize("alert", FAULTS)
async def test_a_fault_fires_its_alert_unless_the_scaled_job_is_paused(check, alert):
    readings, fields = FAULTS[alert]
    await check(report(*readings, **fields), alert)
    await check(report(*readings, manifest=PAUSED, **fields))


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"jobs": [NO_NODE]}, id="a node"),
        pytest.param({"jobs": [NO_NODE], "manifest": FULL}, id="a node, at the maximum"),
        pytest.param({"jobs": [SUSPENDED]}, id="Kueue"),
        pytest.param({"jobs": [SUSPENDED], "manifest": FULL}, id="Kueue, at the maximum"),
        pytest.param(
            {"decided": {"pool": SHARE, "pool_wanted": 5, "limit": Limit("PoolFull", "")}},
            id="a pool",
        ),
        pytest.param(
            {"decided": {"window": "used up", "limit": Limit("OncePerWindow", "")}},
            id="the next window",
        ),
        pytest.param(
            {"decided": {"canary": replace(GIVEN_UP, phase="Proving", failures=2)}}, id="a canary"
        ),
    ],
)
async def test_a_backlog_that_waits_with_no_fault_fires_nothing(check, fields):
    await check(report(listed(5), **fields))


async def test_a_failed_canarys_alert_names_the_revision_and_why(check):
    state = {"phase": "Failed", "revision": "bad", "proven": "good", "reason": "exit code 1"}
    alert = {
        "exp_labels": OWN | state | {"severity": "warning"},
        "exp_annotations": {
            "summary": "Revision bad of default/work failed its canaries: exit code 1.",
            "description": "New Jobs run revision good until the next edit or `jobtide retry`."
            " Run `jobtide explain work -n default`.",
        },
    }
    soon = {"alertname": "JobtideCanaryFailed", "eval_time": "2m", "exp_alerts": [alert]}
    found = report(listed(5), decided={"canary": GIVEN_UP})
    await check(found, "JobtideCanaryFailed", alert_rule_test=[soon])


async def test_a_scaled_objects_failing_trigger_is_excused_only_by_a_whole_pause(check):
    await check(object_report("connection refused", manifest=paused(paused="true")))
    one_way = object_report("connection refused", manifest=paused(paused_scale_in="true"))
    await check(one_way, "JobtideScaledObjectTriggerFailing")
