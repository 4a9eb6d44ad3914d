"""`jobtide pause`, `resume` and `retry` on ScaledJobs."""

import signal

import pytest

from jobtide.api.groups import PAUSED_ANNOTATION, RETRY_ANNOTATION
from tests.support.applied import Applied
from tests.support.caller import Caller
from tests.support.manifests import scaled_job
from tests.support.waiting import consistently, eventually
from tests.support.workloads import scaled_object

SJ, KEDA_SJ, SO = "scaledjob.jobtide.sh", "scaledjob.keda.sh", "scaledobject.jobtide.sh"
PAUSED = {"annotations": {PAUSED_ANNOTATION: "true"}}


@pytest.fixture
def admin(control_plane, namespace):
    return Caller.admin(control_plane, namespace)


def annotations(work):
    return work.stored["metadata"].get("annotations", {})


def paused(*objects):
    return [PAUSED_ANNOTATION in annotations(each) for each in objects]


def test_a_wait_lasts_until_the_operator_has_seen_the_pause_and_the_last_pod_has_ended(
    kube, kubelet, queue, start_operator, admin
):
    queue.push(2)
    work, operator = Applied(kube, scaled_job(queue.trigger())), start_operator()
    eventually(work.slots, (0, 2, 0))
    first, second = kubelet.running()

    operator.freeze()
    with admin.begin("pause", "work", "--wait") as command:
        command.hear(f"{SJ}/work is waiting for the operator to confirm the pause")
        operator.thaw()
        command.hear("2 Jobs to end")
        kubelet.ignore_sigterm = True
        kubelet.finish(first)
        kube.delete("Job", second.job)
        command.hear(f"1 Job to end: {second.job} (terminating)")

        assert "time ran out while waiting for 1 Job" in admin.fails("pause", "work", "--timeout=1")
        assert command.process.poll() is None
        kubelet.finish(second)
        assert command.wait() == 0
    assert command.lines[:: len(command.lines) - 1] == [
        f"{SJ}/work paused",
        f"{SJ}/work has no running Jobs",
    ]

    assert admin.says("resume", "work") == [f"{SJ}/work resumed"]
    eventually(kubelet.running)


def test_ctrl_c_ends_the_wait_and_not_the_pause(kube, admin):
    work = Applied(kube, scaled_job())
    with admin.begin("pause", "work", "--wait") as command:
        command.hear("is waiting for the operator")
        command.process.send_signal(signal.SIGINT)
        assert command.wait() == 130
    assert (command.lines[-1].startswith("Stopped waiting"), paused(work)) == (True, [True])


def test_a_maintenance_of_every_namespace_undoes_only_its_own_pauses(kube, other, namespace, admin):
    labels = {"labels": {"team": namespace}}
    objects = [
        Applied(kube, scaled_job(name="a", metadata=labels)),
        Applied(other, scaled_object({"type": "cron"}, name="b", metadata=labels)),
        Applied(kube, scaled_job(name="broken", metadata=labels | PAUSED)),
        Applied(kube, scaled_job(name="unlabelled")),
    ]
    picked = "-A", "-l", f"team={namespace}"

    lines = admin.says("pause", *picked, "--dry-run=server")
    assert lines[0] == f"{SJ}/a in namespace {namespace} paused (server dry run)"
    assert paused(*objects) == [False, False, True, False]
    admin.says("pause", *picked)
    assert paused(*objects) == [True, True, True, False]

    assert admin.says("resume", "so", *picked) == [f"{SO}/b in namespace {other.namespace} resumed"]
    assert admin.says("resume", "--all") == [
        f"{SJ}/a resumed",
        f"{SJ}/broken left paused: it was paused by hand or in its manifest; resume it by name,"
        " or add --force",
        f"{SJ}/unlabelled not paused",
    ]
    assert admin.says("resume", "scaledjob", "broken") == [f"{SJ}/broken resumed"]
    assert [annotations(each) for each in objects] == [{}, {}, {}, {}]
    assert "with the labels team=none in namespace" in admin.fails("pause", "-l", "team=none")
    assert "--selector: " in admin.fails("pause", "-l", "a=b=c", code=2)


def test_a_handover_is_not_undone_though_the_namesake_lacks_the_labels(kube, admin):
    old = Applied(kube, scaled_job(group="keda.sh", metadata={"labels": {"team": "a"}}))
    admin.says("pause", "--all")
    Applied(kube, scaled_job())

    told = f"{KEDA_SJ}/work left paused: it has handed over to its jobtide.sh namesake"
    assert admin.says("resume", "-l", "team=a", "--force") == [told]
    assert admin.says("resume", "work") == [told, f"{SJ}/work not paused"]
    assert paused(old) == [True]
    # No operator confirms anything here, and only the successor is waited for.
    assert KEDA_SJ not in admin.fails("pause", "work", "--timeout", "0.3s")


def test_pausing_a_name_in_both_groups_does_not_start_the_one_that_waits(
    kube, kubelet, queue, operator, admin
):
    old = Applied(kube, scaled_job(queue.trigger(listName="empty"), group="keda.sh"))
    new = Applied(kube, scaled_job(queue.trigger()))
    new.wait_for("Ready", "False", saying="is not paused")
    queue.push(1)

    assert admin.says("pause", "work", "--wait")[:2] == [
        f"{SJ}/work paused",
        f"{KEDA_SJ}/work paused",
    ]
    assert admin.says("resume", "work") == [f"{KEDA_SJ}/work resumed", f"{SJ}/work resumed"]

    old.wait_for("Paused", "False")
    consistently(new.jobs, [], seconds=1)


def test_a_name_that_is_missing_or_of_both_kinds_stops_no_other(kube, admin):
    both = Applied(kube, scaled_job()), Applied(kube, scaled_object({"type": "cron"}))
    last = Applied(kube, scaled_job(name="last"))

    errors = admin.fails("pause", "work", "none", "last").splitlines()

    assert errors[0].endswith("are both named work; write sj/work or so/work")
    assert errors[1].startswith("error: no ScaledJob or ScaledObject named none in namespace")
    assert paused(*both, last) == [False, False, True]
    admin.says("pause", "so/work")
    assert paused(*both) == [False, True]


def test_a_user_with_few_rights_is_told_which_is_missing(control_plane, namespace, kube):
    works = [Applied(kube, scaled_job(name=name)) for name in "ab"]
    user = Caller(control_plane, namespace)
    assert "you may not get scaledjobs.jobtide.sh or" in user.fails("pause", "a")

    user.allow("get list", "scaledjobs.jobtide.sh")
    user.allow("patch", "scaledjobs.jobtide.sh", name="b")
    assert 'cannot patch resource "scaledjobs"' in user.fails("pause", "a", "b")
    assert paused(*works) == [False, True]
    assert 'cannot list resource "scaledobjects"' in user.fails("resume", "--all", "--force")
    assert paused(*works) == [False, False]

    confirmed = {"status": {"conditions": [{"type": "Paused", "status": "True"}]}}
    user.says("pause", "b")
    kube.patch(works[1].manifest, confirmed, subresource="status")
    assert 'cannot list resource "jobs"' in user.fails("pause", "b", "--wait")
    user.allow("list", "jobs.batch")
    user.allow("list", "pods")
    assert user.says("pause", "b", "--wait")[-1] == f"{SJ}/b has no running Jobs"


def test_a_keda_object_is_left_running_if_its_namesake_cannot_be_paused(
    control_plane, namespace, kube
):
    works = [Applied(kube, scaled_job(group=group)) for group in ("jobtide.sh", "keda.sh")]
    user = Caller(control_plane, namespace)
    user.allow("get", "scaledjobs.jobtide.sh")
    user.allow("get patch", "scaledjobs.keda.sh")
    assert "do not swap roles" in user.fails("pause", "work")
    assert paused(*works) == [False, False]


def test_a_pause_that_somebody_makes_meanwhile_is_not_taken_over(kube, admin, proxy):
    work, admin.kubeconfig = Applied(kube, scaled_job()), proxy.kubeconfig(admin.kubeconfig)
    held = proxy.hold_requests(method="PATCH")
    with admin.begin("pause", "--all") as command:
        eventually(lambda: held.hits)
        work.pause()
        held.lift()
        assert command.wait() == 0
    assert "left paused: it was paused by hand" in admin.says("resume", "--all")[0]
    assert paused(work) == [True]
    assert "already paused" in command.lines[0]


def test_each_retry_sets_a_new_value(kube, admin):
    work, values = Applied(kube, scaled_job()), set()
    for _ in range(2):
        assert admin.says("retry", "work") == [f"{SJ}/work retried"]
        values.add(annotations(work)[RETRY_ANNOTATION])
    assert (len(values), work.stored["metadata"]["generation"]) == (2, 1)
