"""A ScaledJob of `worker.sh`, and the lists that its workers write."""

from tests.support.manifests import redis_trigger, scaled_job
from tests.support.waiting import eventually


def workers(redis_server, version=1, *, container=None, **spec):
    env = [
        {"name": "REDIS_HOST", "value": redis_server.host},
        {"name": "REDIS_PORT", "value": str(redis_server.port)},
    ]
    manifest = scaled_job(
        redis_trigger(redis_server.address, "work"),
        image=f"localhost/worker:{version}",
        container={"env": env, "imagePullPolicy": "Never"} | (container or {}),
        **spec,
    )
    manifest["spec"]["jobTargetRef"]["template"]["spec"]["terminationGracePeriodSeconds"] = 300
    return manifest


def items(redis, key):
    return sorted(redis.lrange(key, 0, -1))


def until_listed(redis, key, wanted):
    eventually(lambda: items(redis, key), sorted(wanted), timeout=180)
