"""Asking whether the last reading of a list stands."""

import asyncio

import pytest

from jobtide.api.scaledjob.model import Scaling

TRACKED = pytest.mark.parametrize("signal", [None, lambda: None], ids=["polled", "tracked"])


async def stands(source):
    answer = asyncio.get_running_loop().create_future()
    source.confirming.confirm(answer.set_result)
    return await answer


@TRACKED
async def test_it_stands_until_the_length_changes_and_then_until_a_read(
    triggers, client, listed, name, signal
):
    source = triggers.open("redis", listed, signal=signal)
    assert source.confirming is None
    await source.read()
    assert await stands(source)
    client.rpush(name, "message")
    assert [await stands(source), await stands(source)] == [False, False]
    assert (await source.read()).count == 1
    assert await stands(source)


@TRACKED
async def test_a_refusal_confirms_nothing(triggers, client, listed, name, signal):
    source = triggers.open("redis", listed, signal=signal)
    await source.read()
    client.set(name, "text")
    assert not await stands(source)


@TRACKED
async def test_a_lost_connection_confirms_nothing_and_is_left_to_a_read(triggers, listed, signal):
    source = triggers.open("redis", listed, signal=signal)
    await source.read()
    asked = asyncio.create_task(stands(source))
    await asyncio.sleep(0)
    source.confirming._connection.close()
    assert (await asked, source.confirming) == (False, None)
    await source.read()
    assert await stands(source)


async def test_a_list_whose_writes_count_and_give_no_signal_is_always_read(triggers, listed):
    source = triggers.open("redis", listed, scaling=Scaling(strategy="default", min_replicas=1))
    assert (await source.read()).checkpoint
    assert source.confirming is None
