"""A restart or a fail-over changes nothing."""

import signal

import pytest

from tests.support.applied import Applied
from tests.support.audit import WRITES
from tests.support.manifests import scaled_job
from tests.support.waiting import consistently, eventually


@pytest.fixture
def at_work(kube, kubelet, queue):
    """Returns a function that starts three Jobs in each group and waits until all is told."""

    def start():
        queue.push(3)
        trigger = queue.trigger(includesHeld="true")
        works = [
            Applied(kube, scaled_job(trigger, name=name, group=f"{name}.sh", pollingInterval=1))
            for name in ("keda", "jobtide")
        ]
        for work in works:
            eventually(work.slots, (0, 3, 0))
            eventually(lambda work=work: "KEDAJobsCreated" in work.reasons())
            eventually(lambda work=work: all(job["status"].get("ready") for job in work.jobs()))
        return works

    return start


def everything(works):
    return [(work.stored, work.jobs(), work.events()) for work in works]


def wait_until_in_charge(kube, queue):
    canary = Applied(kube, scaled_job(queue.trigger(listName="empty"), name="canary"))
    canary.wait_for("Ready")


def test_a_killed_operator_comes_back_and_writes_nothing(
    control_plane, kube, kubelet, queue, operator, at_work
):
    works = at_work()
    before = everything(works)

    operator.kill()
    since = control_plane.audit.mark()
    operator.start()

    wait_until_in_charge(kube, queue)
    consistently(lambda: everything(works), before, interval=0.5)
    writes = control_plane.audit.requests(operator.user, since=since, verb=WRITES, dry_run=False)
    assert {write.name.partition(".")[0] for write in writes} == {"canary"}
    assert kubelet.signalled == []


@pytest.mark.parametrize(
    "end", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)], ids=repr
)
def test_a_standby_takes_over_and_changes_nothing(
    kube, kubelet, queue, start_operator, at_work, end
):
    leader = start_operator("--leader-elect")
    works = at_work()
    standby = start_operator("--leader-elect")
    before = everything(works)

    leader.signal(end)
    eventually(lambda: not leader.running)

    wait_until_in_charge(kube, queue)
    consistently(lambda: everything(works), before, interval=0.5)
    queue.push()
    eventually(lambda: [len(work.jobs()) for work in works], [4, 4])
    eventually(lambda: "created Jobs" in standby.log)
    assert kubelet.signalled == []


def test_a_standby_reads_no_queue_and_starts_from_the_last_edit(kube, queue, start_operator):
    def readers():
        return {client["id"] for client in queue.client.client_list() if "t" in client["flags"]}

    leader = start_operator("--leader-elect")
    work = Applied(kube, scaled_job(queue.trigger(), group="jobtide.sh", maxReplicaCount=2))
    queue.push(4)
    eventually(lambda: len(work.jobs()), 2)
    before, standby = readers(), start_operator("--leader-elect")
    work.edit(maxReplicaCount=3)
    eventually(lambda: len(work.jobs()), 3)
    assert before
    assert readers() <= before

    assert leader.stop() == 0
    wait_until_in_charge(kube, queue)
    consistently(lambda: len(work.jobs()), 3)
    work.edit(maxReplicaCount=4)
    eventually(lambda: len(work.jobs()), 4)
    assert "cannot" not in leader.log + standby.log
