"""Workers of good and bad images, and a ScaledJob whose first image is proven."""

from collections import Counter

from tests.support.applied import Applied
from tests.support.manifests import IMAGE, scaled_job
from tests.support.waiting import eventually

CANARY = {"strategy": "canary"}
GOOD = "worker:2"


class Workers:
    """Each takes one message. With the image `broken` it then exits 1."""

    def __init__(self, kubelet, queue):
        self.queue, self._images = queue, []
        kubelet.worker = self._work

    def counts(self):
        """The messages that each image has taken since the last deploy."""
        return Counter(self._images)

    def deploy(self, work, image):
        """Returns once the operator has stored that this image is on trial."""
        before = _records(work)
        self._images = []
        work.edit_container(image=image)
        eventually(lambda: _records(work) != before)

    def _work(self, pod):
        if self.queue.pop():
            self._images.append(pod.image)
        pod.sleep(0.3)
        return int(pod.image == "broken")


def proven(kube, workers, **spec):
    no_retries = {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never"}}}
    settings = {"jobTargetRef": no_retries, "maxReplicaCount": 4, "pollingInterval": 1} | spec
    work = Applied(kube, scaled_job(workers.queue.trigger(), **settings))
    workers.queue.push()
    eventually(lambda: _records(work) != [])
    assert workers.counts() == {IMAGE: 1}
    return work


def _records(work):
    return [each["data"] for each in work.kube.list("ControllerRevision")]
