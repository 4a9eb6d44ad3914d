"""`jobtide explain` against a running operator, and without one."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.cli import jobtide
from tests.support.manifests import redis_trigger, scaled_job
from tests.support.servers import RedisServer
from tests.support.viewer import Viewer, operator_pod
from tests.support.waiting import eventually


@pytest.fixture
def explain(operator, namespace):
    def run(*flags):
        where = ("-n", namespace, "--operator-url", operator.metrics_url)
        return jobtide("explain", "work", *where, *flags).stdout

    return run


def test_the_operators_decision_is_shown_through_a_rollout(kube, kubelet, queue, explain):
    queue.push(5)
    kube.apply(scaled_job(queue.trigger(includesHeld="true"), maxReplicaCount=2))
    eventually(lambda: len(kubelet.running()), 2)
    kubelet.missing_images.add("worker:2")
    kube.apply(scaled_job(queue.trigger(includesHeld="true"), maxReplicaCount=3, image="worker:2"))

    eventually(lambda: "cannot pull worker:2" in explain())
    [told] = json.loads(explain("-o", "json"))["items"]
    assert (told["source"], told["state"]) == ("operator", "Stuck")
    assert told["decision"]["arithmetic"] == (
        "the count is 5, which at 1 per Job needs 5 Jobs; 3 slots are in use"
    )
    assert [finding["reason"] for finding in told["findings"]] == ["ImagePull"]
    assert {each["role"]: each["slots"] for each in told["revisions"]} == {
        "current": {"starting": 1, "running": 0, "terminating": 0},
        "outdated": {"starting": 0, "running": 2, "terminating": 0},
    }
    assert [(t["count"], t["wakeup"]) for t in told["triggers"]] == [(5, "client tracking")]


def test_refused_wakeups_and_a_wrong_password_are_told_but_no_password_is(
    kube, operator, explain, tmp_path
):
    rights = "user scaler on >hunter2 ~* +@all -client|tracking"
    with RedisServer(tmp_path, config=rights) as redis:
        env = [{"name": "RIGHT", "value": "hunter2"}, {"name": "WRONG", "value": "hunter3"}]
        triggers = (
            redis_trigger(redis.address, username="scaler", passwordFromEnv=each["name"])
            for each in env
        )
        kube.apply(scaled_job(*triggers, container={"env": env}))

        eventually(lambda: "polls instead" in explain() and "trigger s1-redis" in explain())
        assert "s0-redis gets no wake-ups (the server refused CLIENT TRACKING)" in explain()
        assert "hunter" not in explain() + explain("-o", "json") + str(operator.metrics())


def test_without_the_right_to_forward_status_and_jobs_are_shown(
    control_plane, namespace, kube, queue, operator
):
    viewer = Viewer(control_plane, namespace)
    operator_pod(kube, "jobtide-0")
    queue.push(5)
    work = kube.apply(scaled_job(queue.trigger(), maxReplicaCount=2))
    eventually(lambda: kube.get(work).get("status", {}).get("starting"), 2)

    result = viewer.run("explain", "work")
    assert "AtMaximum" in result.stdout
    assert "Backlog   5\nSlots     2 of 2 in use" in result.stdout
    assert result.stderr == (
        "note: showing what status and Jobs tell, with no live reading:"
        f" you may not get and create pods/portforward in namespace {namespace}\n"
    )


def test_with_no_operator_that_is_the_answer(control_plane, namespace, kube):
    kube.apply(scaled_job())
    config = control_plane.admin_kubeconfig
    flags = ("--kubeconfig", config, "--context", "test", "-n", namespace)
    # The flag sets the variable, which the runner then restores.
    result = jobtide("explain", "work", *flags, env={"KUBECONFIG": os.devnull})
    assert "Unknown   no operator has written this ScaledJob's status" in result.stdout
    assert "To do     Check that the operator runs" in result.stdout


def test_names_are_completed_and_what_is_missing_or_forbidden_is_said(
    control_plane, namespace, kube
):
    viewer = Viewer(control_plane, namespace)
    for name in ("resize", "report", "other"):
        kube.apply(scaled_job(name=name))

    program = "from jobtide.cli.app import complete_for_kubectl as main; main()"
    words = ["explain", "--kubeconfig", viewer.kubeconfig, "re"]
    completed = subprocess.check_output([sys.executable, "-c", program, *words], text=True)
    assert completed.split() == ["report", "resize"]

    missing, forbidden = viewer.run("explain", "work"), viewer.run("explain", "other", "-A")
    assert (missing.exit_code, forbidden.exit_code) == (1, 2)
    assert f"no ScaledJob or ScaledObject work in namespace {namespace}" in missing.stderr
    assert "cannot list resource" in forbidden.stderr
