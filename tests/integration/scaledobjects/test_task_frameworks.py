"""A ScaledObject on a task framework's queue."""

from tests.scalers.redis import servers
from tests.scalers.redis.frameworks.libraries import Celery
from tests.support.applied import Applied
from tests.support.waiting import aeventually
from tests.support.workloads import NO_WINDOW, scaled_object


async def test_replicas_follow_the_tasks_that_are_due_or_held(kube, deploy, operator, tmp_path):
    with servers.Guarded(tmp_path) as server:
        tasks = Celery(server, None, tmp_path)
        async with tasks.stack:
            await tasks.start()
            await tasks.add(4, delay_s=3600)
            metadata = tasks.metadata(tasks.port) | tasks.parameters(tasks.port)
            trigger = {"type": "celery", "metadata": metadata}
            target = deploy(replicas=1)
            spec = {"pollingInterval": 3600, "cooldownPeriod": 0, "advanced": NO_WINDOW}
            Applied(kube, scaled_object(trigger, **spec))
            await aeventually(target.replicas, 0)

            await tasks.add(3, priority=6, delay_s=1)
            await aeventually(target.replicas, 3)
            await tasks.take(4)
            await aeventually(lambda: server.run("HLEN", "unacked"), 7)
            await tasks.add(1)
            await aeventually(target.replicas, 4)
