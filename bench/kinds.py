"""How a fleet of each kind is set up, and how it shows that it has answered a message."""

import itertools
from collections.abc import Iterable, Sequence

from bench.stage import POLL_S, Manifest, Stage
from bench.wire import Wire
from tests.support.manifests import job, merged, redis_trigger
from tests.support.workloads import scaled_object, workload


def names_of(size: int) -> list[str]:
    """Of the objects, and of their Redis lists."""
    return [f"queue-{number}" for number in range(size)]


def push(stage: Stage, names: Iterable[str], each: int = 1) -> None:
    with stage.redis.client() as client, client.pipeline(transaction=False) as pipeline:
        for name in names:
            pipeline.rpush(name, *range(each))
        pipeline.execute()


class ScaledJobs:
    kind, scaled = "ScaledJob", "Job"
    answer = "ADDED"
    """What a watch of `scaled` shows for a message."""

    def __init__(self, stage: Stage, wire: Wire) -> None:
        self._stage, self._wire = stage, wire
        self._have_pods: set[str] = set()

    async def create(self, names: Sequence[str], each: int) -> None:
        """Each has so many messages."""
        stage, address = self._stage, self._stage.redis.address
        push(stage, names, each)
        manifests = (
            stage.manifest(redis_trigger(address, name), name=name, pollingInterval=POLL_S)
            for name in names
        )
        await self._wire.create(stage.collection(f"ScaledJob.{stage.subject.group}"), manifests)

    def workers(self) -> int:
        return self._stage.count("Job")

    async def write_pods(self) -> None:
        """Several times quicker than the Job controller, which also writes status and events."""
        for jobs in self._stage.pages("Job"):
            new = {each["metadata"]["name"]: each for each in jobs}
            pods = (_pod_of_job(each) for name, each in new.items() if name not in self._have_pods)
            await self._wire.create(self._stage.collection("Pod"), pods)
            self._have_pods.update(new)

    async def bare_write(self, number: int) -> float:
        """How long it takes to store an answer with no operator."""
        path = self._stage.collection("Job", "default")
        return await self._wire.create(path, [job(f"bare-{number}")])


class ScaledObjects:
    kind, scaled, answer = "ScaledObject", "Deployment", "MODIFIED"

    def __init__(self, stage: Stage, wire: Wire) -> None:
        self._stage, self._wire = stage, wire
        self._pods: dict[str, int] = {}

    async def create(self, names: Sequence[str], each: int) -> None:
        stage, group, address = self._stage, self._stage.subject.group, self._stage.redis.address
        push(stage, names, each)
        targets = (workload(name=name, replicas=each) for name in names)
        await self._wire.create(stage.collection("Deployment"), targets)
        await self._wire.create(stage.collection("Deployment", "default"), [workload(name="bare")])
        if stage.subject.bare_pods:
            await self.write_pods()
        scalers = (
            scaled_object(redis_trigger(address, n), name=n, group=group, pollingInterval=POLL_S)
            for n in names
        )
        await self._wire.create(stage.collection(f"ScaledObject.{group}"), scalers)

    def workers(self) -> int:
        return sum(self._replicas().values())

    async def write_pods(self) -> None:
        """Several times quicker than the controllers, which also write ReplicaSets and events."""
        before, self._pods = self._pods, self._replicas()
        new = {name: range(before.get(name, 0), count) for name, count in self._pods.items()}
        pods = (_pod_of_target(name, number) for name in new for number in new[name])
        await self._wire.create(self._stage.collection("Pod"), pods)
        path = self._stage.collection("Deployment")
        await self._wire.patch_all(
            (f"{path}/{name}/status", {"status": {"replicas": count, "updatedReplicas": count}})
            for name, count in self._pods.items()
            if new[name]
        )

    async def bare_write(self, number: int) -> float:
        path = f"{self._stage.collection('Deployment', 'default')}/bare/scale"
        return await self._wire.patch(path, {"spec": {"replicas": number + 1}})

    def _replicas(self) -> dict[str, int]:
        targets = itertools.chain.from_iterable(self._stage.pages("Deployment"))
        return {each["metadata"]["name"]: each["spec"]["replicas"] for each in targets}


Kind = ScaledJobs | ScaledObjects


def _pod_of_job(job: Manifest) -> Manifest:
    name, template = job["metadata"]["name"], job["spec"]["template"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job["metadata"]["uid"]}
    metadata = {"name": name, "ownerReferences": [owner | {"controller": True}]}
    return template | {"metadata": template["metadata"] | metadata}


def _pod_of_target(name: str, number: int) -> Manifest:
    template = workload(name=name)["spec"]["template"]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{name}-hash", "uid": name}
    metadata = {
        "name": f"{name}-hash-{number}",
        "labels": {"pod-template-hash": "hash"},
        "ownerReferences": [owner | {"controller": True}],
    }
    return merged(template, {"metadata": metadata})
