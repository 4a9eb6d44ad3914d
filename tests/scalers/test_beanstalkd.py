import pytest

from tests.scalers.harnesses.brokers import Beanstalkd
from tests.triggers.kit import failure


@pytest.fixture
def kind():
    return Beanstalkd


async def test_delayed_jobs_count_on_request_and_buried_ones_never(queue):
    await queue.add(2)
    await queue.add(4, delay=600)
    await queue.take(1)
    assert queue.say(f"bury {queue.last_taken} 0") == ["BURIED"]
    assert (await queue.open().read()).count == 1
    assert (await queue.open({"includeDelayed": "true"}).read()).count == 5


async def test_a_tube_that_does_not_exist_is_empty(queue):
    assert (await queue.open({"tube": "no/such;tube"}).read()).count == 0


@pytest.mark.parametrize("tube", ["a\r\nreserve", "two words", "-first", "x" * 201])
async def test_a_name_that_is_not_a_tubes_is_never_sent(queue, tube):
    assert "metadata.tube: use up to 200" in str(await failure(queue.open({"tube": tube})))
