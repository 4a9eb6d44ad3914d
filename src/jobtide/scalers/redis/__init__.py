"""Redis lists and streams, on one server, a cluster or behind Sentinel."""

from typing import Any, Literal

from jobtide.scalers.redis.lists import RedisList
from jobtide.scalers.redis.streams import RedisStream


def _on(servers: Literal["cluster", "sentinel"], trigger: Any) -> type:
    """The same trigger for servers that send it on to the one that has the key."""

    class Settings(trigger.settings_type, frozen=True, kw_only=True):  # type: ignore[misc, call-arg]
        topology = servers
        learns_hosts = True

    class Redirected(trigger):  # type: ignore[misc]
        settings_type = Settings

    return Redirected


RedisClusterList = _on("cluster", RedisList)
RedisClusterStream = _on("cluster", RedisStream)
RedisSentinelList = _on("sentinel", RedisList)
RedisSentinelStream = _on("sentinel", RedisStream)
