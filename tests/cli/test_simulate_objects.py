"""`jobtide simulate` for a ScaledObject."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support.cli import jobtide
from tests.support.manifests import redis_trigger, scaled_job
from tests.support.workloads import scaled_object

ROOT = Path(__file__).parents[2]
STEADY = ("--pending", 2, "--boot", 3)
CPU = {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}}


def manifest(*triggers, **spec):
    return scaled_object(*triggers or [redis_trigger()], **spec)


def simulate(*options, manifests=None):
    text = "\n---\n".join(map(json.dumps, manifests or [manifest()]))
    return jobtide("simulate", "-", *options, stdin=text)


def result(*options, **rest):
    ran = simulate("--json", *STEADY, *options, **rest)
    assert ran.exit_code == 0, ran.stderr
    found = json.loads(ran.stdout)
    return found | {run["group"] + "+label" * run["busyLabel"]: run for run in found["runs"]}


def column(found, key):
    return [run[key] for run in found["runs"]]


def test_the_guide_shows_what_the_command_prints():
    guide = (ROOT / "docs/guides/scaledobjects.md").read_text()
    text = re.search(r"```yaml\n(.*?)```", guide, re.S)[1]
    options, shown = re.search(r"\$ jobtide simulate \S+ (.*?)\n(.*?)```", guide, re.S).groups()
    printed = jobtide("simulate", "-", *shlex.split(options), stdin=text).stdout
    assert printed.split() == shown.split()


def test_json_has_figures_that_can_be_worked_out_by_hand():
    found = result("--burst", 20, "--work", 60, manifests=[manifest(cooldownPeriod=100)])
    assert (found["scaledObject"], found["messages"], found["graceSeconds"]) == ("work", 20, 30)
    ours = found["jobtide.sh"]
    # Each pod takes its message after 5 s, and goes a cooldown and a second of draining later.
    assert ours.pop("podSeconds") == pytest.approx(20 * 106, abs=3)
    assert ours.pop("idlePodSeconds") == pytest.approx(20 * 46, abs=3)
    assert ours == {
        "group": "jobtide.sh",
        "busyLabel": False,
        "waitP50Seconds": 5.1,
        "waitP95Seconds": 5.1,
        "waitMaxSeconds": 5.1,
        "unfinished": 0,
        "peakPods": 20,
        "busyPodsRemoved": 0,
        "busyPodsKilled": 0,
        "replicaChanges": 2,
        "writes": 22,
        "reachedMaximum": False,
    }


def test_under_keda_the_hpa_sets_the_pace():
    found = result("--burst", 20, "--work", 600, "--evidence", "total", "--poll", 2)
    # It has one pod at once, and 4, 8, 16 and 20 at the HPA's turns from 7.5 s on.
    assert (found["keda.sh"]["waitMaxSeconds"], found["keda.sh"]["peakPods"]) == (57.6, 20)


@pytest.mark.parametrize("worker", ["pop", "keep"])
def test_long_work_is_killed_unless_workers_set_the_label(worker):
    found = result("--burst", 1, "--work", "1h", "--worker", worker)
    assert [n > 0 for n in column(found, "busyPodsKilled")] == [True, False, True, False]
    assert column(found, "unfinished") == [1, 0, 1, 0]


def test_a_removed_pod_may_finish_within_the_grace_period():
    found = result("--burst", 1, "--work", "1h", "--grace", "1h")
    assert column(found, "busyPodsRemoved") == [1, 0, 1, 0]
    assert column(found, "busyPodsKilled") == column(found, "unfinished") == [0] * 4


def test_a_trigger_that_names_its_holders_needs_no_label():
    options = ("--burst", 12, "--work", "2m-30m", "--evidence")
    assert result(*options, "total")["jobtide.sh"]["busyPodsKilled"] > 0
    assert column(result(*options, "named"), "busyPodsRemoved") == [0] * 4


@pytest.mark.parametrize("seed", range(3))
def test_no_labelled_pod_is_removed_from_a_stream_with_no_window(seed):
    down = {"behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}}
    manifests = [manifest(advanced={"horizontalPodAutoscalerConfig": down}, cooldownPeriod=5)]
    found = result("--rate", 0.3, "--work", "5s-60s", "--seed", seed, manifests=manifests)
    assert found["jobtide.sh"]["busyPodsRemoved"] > 0
    assert found["jobtide.sh+label"]["busyPodsRemoved"] == 0


def test_a_minimum_is_up_from_the_start_and_costs_every_run_the_same():
    found = result("--burst", 2, manifests=[manifest(minReplicaCount=3)])
    assert column(found, "waitMaxSeconds") == column(found, "replicaChanges") == [0] * 4
    assert len(set(column(found, "podSeconds"))) == 1


def test_a_count_that_never_falls_ends_the_run_too():
    down = {"behavior": {"scaleDown": {"selectPolicy": "Disabled"}}}
    found = result(
        "--burst", 2, manifests=[manifest(advanced={"horizontalPodAutoscalerConfig": down})]
    )
    assert (found["jobtide.sh"]["replicaChanges"], found["jobtide.sh"]["unfinished"]) == (1, 0)


def test_messages_below_the_activation_value_wait_for_ever():
    ran = simulate("--burst", 2, manifests=[manifest(redis_trigger(activationListLength="5"))])
    assert ran.stdout.count("never") == 4 * 3 + 1
    assert "messages lost or never done: jobtide.sh 2, jobtide.sh+label 2" in ran.stdout


def test_failed_work_is_lost_or_done_again():
    options = ("--burst", 20, "--work", 5, "--failure-rate", 0.5, "--worker")
    assert all(column(result(*options, "pop"), "unfinished"))
    assert not any(column(result(*options, "keep"), "unfinished"))


def test_a_run_in_which_all_work_fails_at_once_ends_and_says_so():
    found = result("--burst", 1, "--work", 0, "--failure-rate", 1, "--worker", "keep")
    assert column(found, "unfinished") == [1] * 4


def test_the_target_the_batch_and_the_maximum_can_be_tried_with_no_edit():
    ours = result("--burst", 40, "--target", 10, "--batch", 10)["jobtide.sh"]
    assert (ours["peakPods"], ours["waitMaxSeconds"]) == (4, 5.1)
    assert all(column(result("--burst", 40, "--max", 3), "reachedMaximum"))


def test_a_formula_sees_the_chosen_trigger_and_nothing_in_the_others():
    triggers = [redis_trigger() | {"name": name} for name in "ab"]
    modifiers = {"scalingModifiers": {"formula": "a + 3 * b", "target": "2"}}
    manifests = [manifest(CPU, *triggers, advanced=modifiers)]
    peaks = [
        result("--burst", 4, "--trigger", name, manifests=manifests)["jobtide.sh"]["peakPods"]
        for name in "ab"
    ]
    assert peaks == [2, 6]
    printed = simulate("--burst", 1, manifests=manifests).stdout
    assert "Other triggers count nothing: s0-cpu, b.\nThe formula has a target of 2" in printed


def test_the_example_runs_with_no_option():
    ran = jobtide("simulate", ROOT / "examples/busy-worker/busy-worker.yaml", "--json")
    assert column(json.loads(ran.stdout), "unfinished") == [0] * 4


def test_a_kind_tells_two_objects_of_one_name_apart():
    both = [scaled_job(), manifest()]
    assert "--name: scaledjob/work, scaledobject/work" in simulate(manifests=both).stderr
    assert result("--burst", 1, "--name", "scaledobject/work", manifests=both)["messages"] == 1


def test_a_chart_has_a_panel_for_each_run(tmp_path):
    assert simulate("--burst", 2, "--chart", tmp_path / "c.svg").exit_code == 0
    drawn = (tmp_path / "c.svg").read_text()
    assert (drawn.count('<g id="axes_'), "keda.sh+label" in drawn) == (4, True)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (manifest(CPU, minReplicaCount=1), "", "cpu and memory count no messages"),
        (manifest({"type": "cron", "metadata": {}}), "", "cron counts no messages"),
        (manifest({"type": "reddis", "metadata": {}}), "", "spec.triggers[0].type"),
        (manifest(cooldownPeriod="long"), "", "spec.cooldownPeriod"),
        (manifest(redis_trigger(), CPU), "--trigger cpu", "use one of s0-redis"),
        (manifest(minReplicaCount=5), "--max 2", "use 5 or more"),
        (manifest(minReplicaCount=10**6, maxReplicaCount=10**6), "", "above the limit"),
        (manifest(), "--grace soon", '--grace: got "soon"'),
        (scaled_job(), "--grace 5s", "--grace is for a ScaledObject"),
    ],
)
def test_bad_input_is_named_with_its_fix(given, options, message):
    ran = simulate(*options.split(), manifests=[given])
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert message in ran.stderr
