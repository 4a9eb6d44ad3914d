"""Redis lists and streams, on one server, a cluster or behind Sentinel."""

from jobtide.scalers.redis.lists import RedisClusterList, RedisList, RedisSentinelList
from jobtide.scalers.redis.streams import RedisClusterStream, RedisSentinelStream, RedisStream

__all__ = [
    "RedisClusterList",
    "RedisClusterStream",
    "RedisList",
    "RedisSentinelList",
    "RedisSentinelStream",
    "RedisStream",
]
