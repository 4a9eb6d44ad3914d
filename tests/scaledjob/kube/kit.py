"""Jobs and pods as the API server sends them, fed to one group."""

import itertools
import time

import msgspec

from jobtide.api.status import timestamp
from jobtide.scaledjob.kube.job_group import JobGroup
from jobtide.scaledjob.kube.objects import JobObject
from jobtide.scaledjob.kube.pods import PodObject
from tests.support.pod_status import PodStatus

JOB = "job-uid"
_numbers = itertools.count()


def containers(*names, **fields):
    return [{"name": name, "image": f"{name}:1"} | fields for name in names]


def put_job(job_group, *names, spec=None, now=None, **status):
    """Its template has containers with these names."""
    metadata = {"name": "job", "uid": JOB, "creationTimestamp": timestamp(0)}
    template = {"spec": {"containers": containers(*names or ["worker"])}}
    manifest = {
        "metadata": metadata,
        "spec": {"template": template} | (spec or {}),
        "status": status,
    }
    job_group.put_job(msgspec.convert(manifest, JobObject), now or time.time())
    return job_group.jobs[JOB].job


class Watched:
    """A pod with containers of these names. Change its `status`, then ask how it is `seen`."""

    def __init__(self, *names, job_group=None, **spec):
        self.job_group = job_group or JobGroup("default", "work")
        usual = {"containers": containers(*names or ["worker"]), "restartPolicy": "OnFailure"}
        self.spec = usual | {"nodeName": "node-1"} | spec
        self.status = PodStatus(self.spec)
        self.uid = f"pod-{next(_numbers)}"
        self.metadata = {"name": "job-abcde", "uid": self.uid, "creationTimestamp": timestamp(0)}
        self.changes_at = None

    def seen(self, after=0):
        manifest = {"metadata": self.metadata, "spec": self.spec, "status": self.status.value}
        found = msgspec.convert(manifest, PodObject)
        self.changes_at = self.job_group.put_pod(found, JOB, time.time() + after)
        return self.cached

    @property
    def cached(self):
        return self.job_group.pod(JOB, self.uid)

    def crash(self, times, *, only="worker", ran_s=1, code=1, reason=""):
        for _ in range(times):
            self.status.running(ran_s, only=only)
            self.status.exited(code, reason, only=only)
