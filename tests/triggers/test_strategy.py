"""What the strategy changes in a trigger, and the warning when the two do not suit each other."""

import pytest

from jobtide.api.groups import JOBTIDE
from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import ScaledJob, Scaling
from jobtide.manifests.fields import Checker
from jobtide.tools.validate.strategy import check_strategy
from tests.triggers.kit import trigger_spec

PENDING = {"stream": "entries", "consumerGroup": "workers"}


@pytest.mark.parametrize(
    ("type", "metadata", "scaling", "want"),
    [
        ("redis", {}, Scaling(strategy="default"), ["new work waits for busy workers"]),
        ("redis", {}, Scaling(strategy="default", max_replicas=1), []),
        ("redis", {}, Scaling(strategy="accurate"), []),
        ("redis", {}, Scaling(), []),
        ("redis-streams", {"stream": "entries"}, Scaling(strategy="default"), []),
        ("redis-streams", {"stream": "entries"}, Scaling(strategy="accurate"), ["the same work"]),
        ("redis-streams", PENDING, Scaling(strategy="default"), ["none starts from zero"]),
        ("redis-streams", PENDING, Scaling(), []),
    ],
)
async def test_a_running_trigger_warns_as_validate_does_whatever_the_backlog(
    triggers, redis_server, type, metadata, scaling, want
):
    metadata = {"address": redis_server.address} | (metadata or {"listName": "items"})
    check, source = Checker(), triggers.open(type, metadata, scaling=scaling)
    owner = ScaledJob(
        ref=Ref(JOBTIDE.name, "ScaledJob", "default", "work"), group=JOBTIDE, scaling=scaling
    )
    check_strategy(owner, trigger_spec(type, metadata), check)
    assert len(check.warnings) == len(want)
    assert all(text in found.message for text, found in zip(want, check.warnings, strict=True))

    with redis_server.client() as client:
        client.delete("items", "entries")
        client.xgroup_create("entries", "workers", mkstream=True)
        for _ in range(2):
            await source.read()
            assert list(source.warnings) == check.warnings
            client.pipeline().rpush("items", 1).xadd("entries", {"a": 1}).execute()


async def test_pending_entries_beside_a_lag_count_get_no_warning(triggers, redis_server):
    pending = PENDING | {"address": redis_server.address, "stream": "paired"}
    both = [pending, pending | {"lagCount": 1}]
    siblings = tuple(trigger_spec("redis-streams", metadata) for metadata in both)
    scaling = Scaling(strategy="default", calculation="sum")
    with redis_server.client() as client:
        client.xgroup_create("paired", "workers", mkstream=True)
    for metadata in both:
        source = triggers.open("redis-streams", metadata, scaling=scaling, siblings=siblings)
        await source.read()
        assert source.warnings == ()
