"""`jobtide start`."""

import pytest

from jobtide.api.groups import MANUAL_ANNOTATION, POOL_LABEL
from tests.support.applied import Applied
from tests.support.caller import Caller
from tests.support.canary import CANARY, Workers, proven
from tests.support.manifests import job, scaled_job
from tests.support.proxy import JOB_CREATES
from tests.support.waiting import consistently, eventually


@pytest.fixture
def admin(control_plane, namespace):
    return Caller.admin(control_plane, namespace)


@pytest.fixture
def remote(control_plane, namespace, proxy):
    """An administrator behind the proxy."""
    caller = Caller.admin(control_plane, namespace)
    caller.kubeconfig = proxy.kubeconfig(caller.kubeconfig)
    return caller


def manual(work):
    """For each Job in the order of their names, whether it was started by hand."""
    return [MANUAL_ANNOTATION in each["metadata"].get("annotations", {}) for each in work.jobs()]


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
def test_the_job_holds_a_slot_and_is_refused_at_the_maximum(
    kube, kubelet, queue, operator, admin, group
):
    spec = {"group": group, "maxReplicaCount": 2, "pollingInterval": 1}
    work = Applied(kube, scaled_job(queue.trigger(), **spec))

    (line,) = admin.says("start", "work")
    assert [line] == [f"job.batch/{name} created" for name in work.job_names()]
    eventually(work.slots, (0, 1, 0))
    queue.push(5)
    eventually(work.slots, (0, 2, 0))

    assert "at its maximum, with 2 of 2 slots" in admin.fails("start", "work", "--force")
    consistently(lambda: manual(work), [True, False], seconds=1)


def test_variables_reach_the_worker_alone_as_literal_text(kube, admin):
    secret = {"name": "ID", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    derived = {"name": "URL", "value": "/items/$(ID)"}
    containers = [
        {"name": "proxy", "image": "proxy"},
        {"name": "worker", "image": "worker", "env": [secret, derived, secret]},
    ]
    template = {"template": {"spec": {"containers": containers}}}
    work = Applied(kube, scaled_job(jobTargetRef=template, envSourceContainerName="worker"))

    assert admin.says("start", "work", "--dry-run")[0].endswith("created (server dry run)")
    assert "env[0].name" in admin.fails("start", "work", "-e", "\t=1")
    assert work.jobs() == []
    admin.says("start", "work", "--env", "ID=$(HOME) a=$$", "-e", "EMPTY=")

    (created,) = work.jobs()
    assert [each.get("env") for each in created["spec"]["template"]["spec"]["containers"]] == [
        None,
        [{"name": "ID", "value": "$$(HOME) a=$$$$"}, {"name": "EMPTY"}, derived],
    ]
    assert created["metadata"]["ownerReferences"][0]["uid"] == work.uid


def test_a_pause_or_a_failed_canary_needs_force(kube, admin):
    work = Applied(kube, scaled_job())
    failed = {"type": "Canary", "status": "False", "reason": "CanaryFailed", "message": "exit 1"}
    status = {"conditions": [failed], "observedGeneration": 1}
    kube.patch(work.manifest, {"status": status}, subresource="status")
    assert "has failed as a canary (exit 1)" in admin.fails("start", "work")
    admin.says("start", "work", "--force")

    work.edit_container(image="worker:2")
    admin.says("start", "work")
    work.pause()
    assert "it is paused" in admin.fails("start", "work")
    admin.says("start", "work", "--force")
    assert work.images() == ["worker:1", "worker:2", "worker:2"]


def test_a_failed_canary_refuses_a_start_and_gets_new_tries_from_a_retry(
    kube, kubelet, queue, operator, admin
):
    workers = Workers(kubelet, queue)
    work = proven(kube, workers, rollout=CANARY)
    workers.deploy(work, "broken")
    queue.push(12)
    work.wait_for("Canary", "False", saying="exit code 1")
    eventually(lambda: workers.counts().total(), 12)
    assert "has failed as a canary" in admin.fails("start", "work")

    admin.says("retry", "work")
    queue.push(12)

    eventually(lambda: workers.counts().total(), 24)
    assert workers.counts()["broken"] == 6


def test_of_two_namesakes_the_one_in_charge_is_started_and_both_are_counted(kube, admin):
    old = Applied(kube, scaled_job(group="keda.sh"))
    new = Applied(kube, scaled_job(maxReplicaCount=2))
    assert "waits for its keda.sh namesake" in admin.fails("start", "sj.jobtide.sh/work")
    admin.says("start", "work")

    old.pause()
    assert "has handed over" in admin.fails("start", "sj.keda.sh/work", "--force")
    admin.says("start", "work")
    assert "2 of 2 slots" in admin.fails("start", "work")
    assert (manual(old), manual(new)) == ([True], [True])


@pytest.mark.parametrize(("most", "code", "jobs"), [(1, 1, [False]), (2, 0, [False, True])])
@pytest.mark.parametrize("reply_is_lost", [False, True])
def test_a_create_that_races_with_the_operators_collides_and_never_claims_its_job(
    kube, queue, operator, proxy, remote, most, code, jobs, reply_is_lost
):
    work = Applied(kube, scaled_job(queue.trigger(), maxReplicaCount=most, pollingInterval=1))
    held = proxy.hold_requests(**JOB_CREATES)
    proxy.lose_replies(**JOB_CREATES, times=int(reply_is_lost))
    with remote.begin("start", "work") as command:
        eventually(lambda: held.hits)
        queue.push(1)
        (theirs,) = eventually(work.job_names)
        held.lift()
        assert (command.wait(), manual(work)) == (code, jobs)
    assert theirs not in "".join(command.lines)
    assert proxy.requests(**JOB_CREATES)[0].status == 409


def test_a_job_that_turns_out_to_be_one_too_many_is_taken_back(kube, proxy, remote):
    work = Applied(kube, scaled_job(maxReplicaCount=1))
    held = proxy.hold_requests(**JOB_CREATES)
    with remote.begin("start", "work") as command:
        eventually(lambda: held.hits)
        kube.create(job("later-name", metadata={"labels": {work.label: "work"}}))
        held.lift()
        assert (command.wait(), work.job_names()) == (1, {"later-name"})
    assert "lost the last slot, and was deleted again" in command.lines[0]


def test_a_create_with_no_answer_makes_one_job_or_says_that_it_cannot_tell(kube, proxy, remote):
    work = Applied(kube, scaled_job())
    with proxy.lose_replies(**JOB_CREATES):
        remote.says("start", "work")
    with proxy.refuse(504, **JOB_CREATES):
        assert "may or may not have been created" in remote.fails("start", "work")
    assert manual(work) == [True]


def test_a_pool_must_be_readable_allow_the_namespace_and_have_room(control_plane, namespace, kube):
    work = Applied(kube, scaled_job(pool={"name": namespace}))
    user = Caller(control_plane, namespace)
    user.allow("get", "scaledjobs.jobtide.sh")
    assert 'cannot list resource "jobs"' in user.fails("start", "work")
    user.allow("list", "jobs.batch")
    user.allow("list", "pods")
    assert 'cannot get resource "jobpools"' in user.fails("start", "work")
    user.allow("get", "jobpools.jobtide.sh", name=namespace, everywhere=True)
    assert f"there is no JobPool {namespace}" in user.fails("start", "work")

    pool = {"apiVersion": "jobtide.sh/v1alpha1", "kind": "JobPool", "metadata": {"name": namespace}}
    control_plane.admin.create(pool | {"spec": {"maxJobs": 2, "allowedNamespaces": ["other"]}})
    assert "does not allow the namespace" in user.fails("start", "work")
    control_plane.admin.patch(pool, {"spec": {"allowedNamespaces": ["test-*"]}})
    assert 'cannot create resource "jobs"' in user.fails("start", "work")
    user.allow("create", "jobs.batch")
    user.says("start", "work")

    neighbours = kube.create(job(metadata={"labels": {POOL_LABEL: namespace}}))
    assert "is full, with 2 of 2 slots" in user.fails("start", "work", "--force")
    kube.delete(neighbours)
    own = {"group": "jobtide.sh", "namespace": namespace, "name": "work", "weight": 1}
    members = [own | {"used": 1, "share": 1, "waiting": False}]
    for used, code in ((2, 1), (1, 0)):
        status = {"status": {"used": used, "members": members}}
        control_plane.admin.patch(pool, status, subresource="status")
        assert user.run("start", "work").exit_code == code
    assert [each["metadata"]["labels"][POOL_LABEL] for each in work.jobs()] == [namespace] * 2

    control_plane.admin.patch(pool, {"spec": {"maxJobs": 9}})
    unserved = {"type": "Limited", "status": "True", "reason": "PoolUnavailable", "message": "why"}
    kube.patch(work.manifest, {"status": {"conditions": [unserved]}}, subresource="status")
    assert user.fails("start", "work").endswith("/work: why\n")
    control_plane.admin.delete(pool)


def test_a_slot_of_a_pool_is_lost_to_its_other_members(
    control_plane, namespace, kube, kubelet, queue, operator, admin
):
    pool = {"apiVersion": "jobtide.sh/v1alpha1", "kind": "JobPool", "metadata": {"name": namespace}}
    control_plane.admin.create(pool | {"spec": {"maxJobs": 2, "allowedNamespaces": [namespace]}})
    member = {"pool": {"name": namespace}}
    Applied(kube, scaled_job(queue.trigger(listName="empty"), **member)).wait_for("Ready")
    admin.says("start", "work")

    queue.push(5)
    busy = Applied(kube, scaled_job(queue.trigger(), name="busy", **member))
    eventually(busy.slots, (0, 1, 0))

    assert "is full, with 2 of 2 slots" in admin.fails("start", "work")
    assert len(kube.list("Job")) == 2
    control_plane.admin.delete(pool)
