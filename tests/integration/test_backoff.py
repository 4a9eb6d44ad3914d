"""Jobs that keep coming to nothing slow creation down, and nothing else does."""

import re

from tests.support.applied import Applied
from tests.support.manifests import IMAGE, scaled_job
from tests.support.waiting import consistently, eventually

NO_RETRY = {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never"}}}


def test_jobs_that_fail_are_tried_in_twos_until_a_new_revision(kube, kubelet, queue, operator):
    kubelet.worker = lambda pod: 1 if pod.image == IMAGE else pod.ended.wait() and 0
    queue.push(4)
    work = Applied(kube, scaled_job(queue.trigger(), jobTargetRef=NO_RETRY))

    assert work.wait_for("Backoff", saying="keep failing")["reason"] == "JobsKeepEnding"

    def doublings():
        delay_s = re.search(r"is now (\S+) s", work.wait_for("Backoff")["message"])[1]
        return ["1", "2", "4", "8", "16", "32"].index(delay_s)

    eventually(lambda: doublings() >= 1)
    first, before = doublings(), len(work.jobs())
    eventually(lambda: doublings() > first)
    assert len(work.jobs()) - before <= 2 * (doublings() - first)
    eventually(lambda: "ScaledJobBackoff" in work.reasons())

    work.edit_container(image="worker:2")
    eventually(work.slots, (0, 4, 0))
    work.wait_for("Backoff", "False")


def test_jobs_that_succeed_with_nothing_done_wait_for_a_poll_or_a_new_revision(
    kube, kubelet, queue, operator
):
    kubelet.worker = lambda pod: 0 if pod.image == IMAGE else pod.ended.wait() and 0
    queue.push(4)
    work = Applied(kube, scaled_job(queue.trigger(), pollingInterval=3600))

    work.wait_for("Backoff", saying="while the backlog stands still")
    eventually(work.slots, (0, 0, 0))
    consistently(lambda: len(work.jobs()), 4)

    work.edit_container(image="worker:2")
    eventually(work.slots, (0, 4, 0))
    work.wait_for("Backoff", "False")


def test_evictions_are_not_failures(kube, kubelet, queue, operator):
    queue.push(4)
    work = Applied(kube, scaled_job(queue.trigger(includesHeld="true"), jobTargetRef=NO_RETRY))

    for drained in range(3):
        eventually(lambda: (len(kubelet.pods()), len(kubelet.running())), (4 + 4 * drained, 4))
        if drained < 2:
            for pod in kubelet.running():
                kubelet.evict(pod)

    eventually(work.slots, (0, 4, 0))
    assert "ScaledJobBackoff" not in work.reasons()
