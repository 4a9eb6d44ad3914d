"""KEDA's CRDs prune both the strategy and status, so a canary must need neither."""

from jobtide.api.groups import OPTIONS_ANNOTATION
from tests.support.canary import Workers, proven
from tests.support.manifests import IMAGE
from tests.support.waiting import eventually


def test_a_bad_image_costs_three_messages_across_a_crash_with_no_history(
    kube, kubelet, queue, start_operator
):
    operator, workers = start_operator("--groups", "keda.sh"), Workers(kubelet, queue)
    work = proven(
        kube,
        workers,
        group="keda.sh",
        metadata={"annotations": {OPTIONS_ANNOTATION: "rollout: {strategy: canary}"}},
        successfulJobsHistoryLimit=0,
        failedJobsHistoryLimit=0,
    )
    workers.deploy(work, "broken")
    queue.push(20)
    eventually(lambda: workers.counts()["broken"] >= 2)

    operator.kill()
    start_operator("--groups", "keda.sh")

    eventually(workers.counts, {"broken": 3, IMAGE: 17})
    work.wait_for("Canary", "False", saying="exit code 1")
