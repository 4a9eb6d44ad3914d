"""Which trigger types, besides Redis, can tell that nothing was taken."""

import asyncio

import pytest

from tests.scalers.harnesses.brokers import NatsJetStream, RabbitAmqp, RabbitHttp
from tests.scalers.test_directory import Directory


async def checkpoint(source):
    return (await source.read()).checkpoint


@pytest.mark.parametrize("kind", [NatsJetStream, Directory])
async def test_it_outlasts_the_trigger_and_shows_an_item_that_came_and_went(queue):
    source = queue.open()
    before = await checkpoint(source)
    assert before
    assert await checkpoint(queue.open()) == before
    # A folder's time goes by the kernel's ticks.
    await asyncio.sleep(0.02)
    await queue.add(1)
    await queue.take(1)
    assert await checkpoint(source) not in (None, before)


@pytest.mark.parametrize("kind", [NatsJetStream])
async def test_a_message_that_nats_delivers_again_changes_it(queue):
    await queue.add(1)
    await (await queue.take(1))[0].nak()
    before = await checkpoint(source := queue.open())
    await queue.take(1)
    assert await checkpoint(source) not in (None, before)


@pytest.mark.parametrize("kind", [NatsJetStream])
async def test_a_nats_consumer_that_counts_from_zero_again_changes_it(queue):
    before = await checkpoint(source := queue.open())
    await queue.add(1)
    await queue.take(1)
    await queue.jetstream.delete_stream(queue.name)
    await queue.start()
    after = await source.read()
    assert after.count == 0
    assert after.checkpoint not in (None, before)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [RabbitAmqp, RabbitHttp])
async def test_rabbitmq_has_none_since_its_length_is_sampled_and_its_counters_lag(queue):
    assert await checkpoint(queue.open()) is None
