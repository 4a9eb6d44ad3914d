"""ScaledObjects, their workloads and their busy pods."""

import itertools
import random
from typing import NamedTuple

from bench.churn.tenants import GROUPS, Kind, Queue, Tenant, Tenants
from jobtide.api.scaledobject.names import BUSY_LABEL, DRAINING_LABEL, MARKED_BY_LABEL
from tests.support.applied import Applied
from tests.support.kube_client import tolerating
from tests.support.kubelet import Pod
from tests.support.workloads import NO_WINDOW, scaled_object, workload


class _Sort(NamedTuple):
    group: str
    kind: str
    restores: bool
    """It then has a finalizer."""


_KINDS = "Deployment", "Deployment", "StatefulSet"
_SORTS = list(itertools.starmap(_Sort, itertools.product(GROUPS, _KINDS, (False, True))))


class ScaledObjects(Kind[_Sort]):
    def __init__(self, tenants: Tenants) -> None:
        super().__init__(tenants, _SORTS)
        self.weights = {
            self._push: 15,
            self._replace_scaled_object: 8,
            self._edit_maximum: 4,
            self._change_secret: 4,
            self._edit_workload: 2,
            self._pause_and_resume: 2,
            self._drop_redis_connections: 2,
        }
        self.protected: set[str] = set()
        """The pods that the operator marked while they were busy."""
        self.answered = 0
        """Of the HPAs that were replaced, those that had a number from the metrics API."""

    def work(self, pod: Pod) -> int:
        """A worker takes one message after another, and says while it is busy."""
        while pod.sleep(0.5):
            if DRAINING_LABEL not in _labels(pod) and self._take(pod):
                self._say_busy(pod, "true")
                pod.sleep(random.uniform(1, 4))
                if MARKED_BY_LABEL in _labels(pod):
                    self.protected.add(pod.uid)
                self._say_busy(pod, None)
        return 0

    def _say_busy(self, pod: Pod, busy: str | None) -> None:
        with tolerating(404):
            self._tenants.admin.patch(pod.manifest, {"metadata": {"labels": {BUSY_LABEL: busy}}})

    def _create(self, sort: _Sort) -> Tenant[_Sort]:
        queue = Queue(self._tenants, sort.group)
        target = queue.kube.create(workload(sort.kind, queue.name, template=queue.pod_template))
        manifest = scaled_object(
            queue.trigger,
            name=queue.name,
            group=sort.group,
            kind=sort.kind,
            pollingInterval=2,
            cooldownPeriod=5,
            maxReplicaCount=4,
            advanced=NO_WINDOW | {"restoreToOriginalReplicaCount": sort.restores},
        )
        return Tenant(sort, queue, Applied(queue.kube, manifest), [target])

    def _replace_scaled_object(self) -> None:
        tenant = self._any()
        metrics = (tenant.work.hpa() or {}).get("status", {}).get("currentMetrics") or ()
        self.answered += any("external" in metric for metric in metrics)
        self._replace(tenant)

    def _edit_workload(self) -> None:
        tenant = self._any()
        template = {"metadata": {"annotations": {"build": self._tenants.name("build")}}}
        tenant.queue.kube.patch(tenant.others[0], {"spec": {"template": template}})


def _labels(pod: Pod) -> dict[str, str]:
    return pod.manifest["metadata"]["labels"]
