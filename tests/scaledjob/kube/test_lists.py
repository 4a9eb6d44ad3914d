"""A list that is taken in a page at a time, and a view that waits on a standby."""

import asyncio
import time

import msgspec
import pytest

from jobtide.api.groups import JOBTIDE
from jobtide.api.ref import Ref
from jobtide.api.status import timestamp
from jobtide.kube.client import Reply
from jobtide.scaledjob.kube.cache import JobCache
from jobtide.scaledjob.kube.view import JobView
from jobtide.scaledjob.names import prefix_of
from tests.fault_simulation.virtual_time import virtual

REF = Ref(JOBTIDE.name, "ScaledJob", "default", "work")
COMPLETE = {"conditions": [{"type": "Complete", "status": "True"}]}


def stored(name, status=None, **labels):
    metadata = {"name": name, "uid": name, "namespace": "default"}
    labels |= {JOBTIDE.name_label: "work"}
    more = {"creationTimestamp": timestamp(0), "labels": labels}
    return {"metadata": metadata | more, "status": status or {}}


def pod(name, phase):
    return stored(name, {"phase": phase}, **{"batch.kubernetes.io/controller-uid": f"of-{name}"})


class Pages:
    """One object a page, and a second for each."""

    def __init__(self):
        self.items = []

    async def request(self, method, path, *, query, **_):
        await asyncio.sleep(1)
        place = int(query.get("continue") or 0)
        more = str(place + 1) if place + 1 < len(self.items) else ""
        metadata = {"resourceVersion": "1", "continue": more}
        page = {"metadata": metadata, "items": self.items[place : place + 1]}
        return Reply(msgspec.json.encode(page))


async def slots_during(listing, job_group):
    task, seen = asyncio.create_task(listing), []
    await asyncio.sleep(0.5)
    while not task.done():
        await asyncio.sleep(1)
        seen.append({uid for uid, cached in job_group.jobs.items() if cached.job.holds_slot})
    return seen


@pytest.mark.parametrize(
    ("informer", "before", "after", "prefix"),
    [
        (0, stored("a"), [stored("a", COMPLETE), stored("b"), stored("c")], ""),
        (
            1,
            pod("a", "Running"),
            [pod("a", "Succeeded"), *(pod(n, "Running") for n in "bc")],
            "of-",
        ),
    ],
    ids=["Jobs", "pods"],
)
@virtual
async def test_no_slot_is_freed_until_all_that_may_have_taken_it_are_known(
    informer, before, after, prefix
):
    cache = JobCache(api := Pages(), JOBTIDE, "", time.time)
    api.items = [before]
    await cache.informers[informer]._list(0)
    api.items = after
    seen = await slots_during(
        cache.informers[informer]._list(0), cache.job_group("default", "work")
    )
    assert seen == [{prefix + name for name in names} for names in ("a", "ab", "bc")]


@virtual
async def test_a_standby_numbers_its_first_job_as_a_new_operator_would():
    """Otherwise it would not collide with a create of the last leader that it has yet to see."""
    cache, prefix = JobCache(api := Pages(), JOBTIDE, "", time.time), prefix_of("work", "uid")
    standby = JobView(api, REF, "uid", cache, None, lambda: None)
    for numbers in ([500], [1, 2]):
        api.items = [stored(f"{prefix}{number}") for number in numbers]
        await cache.informers[0]._list(asyncio.get_running_loop().time())
    cache.job_group("default", "work").forget_job(f"{prefix}500")
    assert next(standby.names.unused()) == f"{prefix}3"
