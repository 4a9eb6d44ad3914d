import asyncio
import weakref

import pytest

from jobtide.net import NetError, Reply
from jobtide.scalers.common.sharing import SharedRead
from jobtide.triggers import TriggerError


async def test_those_who_ask_together_or_soon_after_share_one_answer():
    shared, answers = SharedRead(), iter("ab")

    async def fetch():
        await asyncio.sleep(0)
        return next(answers)

    together = await asyncio.gather(*(shared.get(fetch, max_age_s=0) for _ in range(3)))
    later = [await shared.get(fetch, max_age_s=age) for age in (600, 0)]
    assert (together, later) == (["a"] * 3, ["a", "b"])


async def test_a_refusal_is_shared_too():
    shared, refusals = SharedRead(), iter(["first", "second"])

    async def fetch():
        raise TriggerError(next(refusals))

    for _ in range(2):
        with pytest.raises(TriggerError, match="first"):
            await shared.get(fetch, max_age_s=600)


async def test_a_kept_refusal_does_not_keep_its_reply():
    async def fetch():
        reply = Reply("a:1", 200, {}, b"not JSON")
        replies.append(weakref.ref(reply))
        return reply.json()

    replies, reads = [], SharedRead()
    with pytest.raises(NetError, match="not the JSON expected"):
        await reads.get(fetch, max_age_s=1)
    assert replies[0]() is None
