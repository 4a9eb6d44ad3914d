"""The logs of an object's pods, with the caller's own rights."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from jobtide.kube.client import ApiError, path_of
from jobtide.kube.informer import Informer
from jobtide.kube.reading import list_all
from jobtide.scaledjob.kube.objects import JobObject
from jobtide.tools.logs.pod_reader import PodReader, Shared
from jobtide.tools.logs.pods import Pod
from jobtide.tools.logs.workers import Workers


async def show_logs(shared: Shared, name: str, all_workers: Sequence[Workers]) -> bool:
    """False if some log could not be read. Raises ApiError."""
    request, path = shared.request, path_of("v1", "pods", shared.namespace)
    found: dict[str, tuple[Workers, Pod]] = {}
    for workers in all_workers:
        for pod in await list_all(shared.api, path, Pod, {"labelSelector": workers.selector}):
            found.setdefault(pod.metadata.name, (workers, pod))
    pods = [pod for _, pod in found.values()]
    containers = dict.fromkeys(container for pod in pods for container in pod.containers)
    if containers and request.container not in ("", *containers):
        choice = f"use one of {', '.join(containers)}"
        raise ApiError(400, f"-c: no pod of {name} has a container {request.container}; {choice}")
    if request.failed:
        await _find_failed_jobs(shared, all_workers, pods)

    oldest_first = sorted(found.values(), key=lambda each: _age(each[1]))
    readers = {
        pod.metadata.name: PodReader(shared, workers, pod, is_new=False)
        for workers, pod in oldest_first
    }
    if not any(reader.has_something_to_tell for reader in readers.values()):
        nothing = f"no pod of {name} has failed" if request.failed else f"{name} has no pods"
        if not shared.failed_jobs:
            shared.sink.note(nothing + "; waiting" * request.follow)
    if not request.follow:
        return all([await reader.show() for reader in readers.values()])
    try:
        async with asyncio.TaskGroup() as tasks:
            following = _Following(shared, tasks)
            for workers, pod in oldest_first:
                following.add(pod.metadata.name, workers, readers.pop(pod.metadata.name))
            for workers in all_workers:
                tasks.create_task(_Watch(following, workers).run(shared, path))
    except* ApiError as errors:
        raise errors.exceptions[0] from None
    return True


def _age(pod: Pod) -> tuple[object, ...]:
    """Timestamps are whole seconds, and Job 10 comes after Job 9."""
    metadata = pod.metadata
    return metadata.creation_timestamp, len(metadata.name), metadata.name


async def _find_failed_jobs(
    shared: Shared, all_workers: Sequence[Workers], pods: Sequence[Pod]
) -> None:
    path = path_of("batch/v1", "jobs", shared.namespace)
    with_pods = {pod.metadata.labels.job_uid for pod in pods}
    for workers in (each for each in all_workers if each.are_jobs):
        try:
            jobs = await list_all(shared.api, path, JobObject, {"labelSelector": workers.selector})
        except ApiError as error:
            shared.sink.note(f"Jobs cannot be listed, so only their pods tell what failed: {error}")
            return
        for job in jobs:
            ends = (c for c in job.status.conditions if c.type == "Failed" and c.status == "True")
            if (end := next(ends, None)) and job.metadata.uid not in shared.failed_jobs:
                shared.failed_jobs.add(job.metadata.uid)
                if job.metadata.uid not in with_pods:
                    shared.sink.note(
                        f"Job {job.metadata.name} failed ({end.reason}), and its pods are gone"
                        " with their logs"
                    )


class _Following:
    """One reader for each pod, for as long as it is there."""

    def __init__(self, shared: Shared, tasks: asyncio.TaskGroup) -> None:
        self._shared, self._tasks = shared, tasks
        self._readers: dict[str, tuple[Workers, PodReader]] = {}

    def add(self, name: str, workers: Workers, reader: PodReader) -> None:
        async def follow() -> None:
            await reader.follow()
            del self._readers[name]

        self._readers[name] = workers, reader
        self._tasks.create_task(follow())

    def listed(self, workers: Workers, pods: Sequence[Pod]) -> None:
        present = {pod.metadata.name for pod in pods}
        for name, (found_by, reader) in self._readers.items():
            if found_by == workers and name not in present:
                reader.update(is_gone=True)
        for pod in pods:
            self.changed(workers, pod, deleted=False)

    def changed(self, workers: Workers, pod: Pod, *, deleted: bool) -> None:
        """Two selectors can match one pod. The first to find it speaks for it."""
        name = pod.metadata.name
        found_by, reader = self._readers.get(name, (None, None))
        if reader and found_by == workers:
            reader.update(pod, is_gone=deleted)
        elif not reader and not deleted:
            self.add(name, workers, PodReader(self._shared, workers, pod, is_new=True))


class _Watch:
    def __init__(self, following: _Following, workers: Workers) -> None:
        self._following, self._workers = following, workers

    async def run(self, shared: Shared, path: str) -> None:
        query = {"labelSelector": self._workers.selector}
        informer, refused = Informer(shared.api, path, Pod, self, query=query), asyncio.Event()
        informer.on_refusal = refused.set
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(informer.run())
            await refused.wait()
            watching.cancel()
        raise ApiError(403, informer.refusal)

    def listed(self, items: list[Pod], asked_at: float) -> None:
        self._following.listed(self._workers, items)

    def changed(self, item: Pod, *, deleted: bool) -> None:
        self._following.changed(self._workers, item, deleted=deleted)
