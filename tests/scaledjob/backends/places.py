"""The places where Jobs run, each behind the few controls that the contract needs.

In both, a worker that is sent SIGTERM carries on until the test finishes it.
"""

import asyncio
import contextlib

from jobtide.kube.client import ApiClient
from jobtide.kube.config import RestConfig
from jobtide.scaledjob.kube.backend import KubeBackend
from jobtide.scaledjob.local.backend import LocalBackend
from jobtide.scaledjob.local.cluster import FileCluster
from tests.support.manifests import merged
from tests.support.operator_rights import operator_account


class Machine:
    def __init__(self, shop):
        self._shop = shop

    def store(self, manifest):
        uid = f"uid-of-{manifest['metadata']['name']}"
        (self._shop.state / uid).mkdir(parents=True)
        return merged(manifest, {"metadata": {"namespace": "default", "uid": uid, "generation": 1}})

    @contextlib.asynccontextmanager
    async def backend(self):
        yield LocalBackend(self._shop.state, FileCluster(), lambda job, line: None)

    def running(self):
        """The Job's name for each running worker, as `signalled` gives for those sent SIGTERM."""
        return sorted(map(_job_of, self._shop.running()))

    def worker_names(self):
        return self._shop.running()

    def signalled(self):
        return sorted(map(_job_of, self._shop.signalled()))

    def finish(self, job_name, code=0):
        """End one of the Job's workers."""
        worker = next(name for name in self._shop.running() if _job_of(name) == job_name)
        self._shop.release(worker, code=code)


class Kubernetes:
    def __init__(self, control_plane, kube, kubelet):
        self._kube, self._kubelet = kube, kubelet
        token = operator_account(control_plane, kube.namespace).token
        self._login = RestConfig(
            server=control_plane.url, ca=control_plane.authority.ca, authorization=f"Bearer {token}"
        )
        kubelet.ignore_sigterm = True

    def store(self, manifest):
        return self._kube.create(manifest)

    @contextlib.asynccontextmanager
    async def backend(self):
        async def log_in():
            return self._login

        async with contextlib.aclosing(ApiClient(self._login, log_in)) as api:
            backend = KubeBackend(api, [self._kube.namespace])
            watches = asyncio.create_task(backend.run())
            try:
                yield backend
            finally:
                watches.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await watches

    def running(self):
        return sorted(pod.job for pod in self._kubelet.running())

    def worker_names(self):
        return sorted(pod.name for pod in self._kubelet.running())

    def signalled(self):
        return sorted(pod.job for pod in self._kubelet.signalled)

    def finish(self, job_name, code=0):
        pod = next(pod for pod in self._kubelet.running() if pod.job == job_name)
        self._kubelet.finish(pod, code)


def _job_of(worker):
    return worker.rpartition("-")[0]
