import pytest

from tests.scalers.harnesses.liiklus import Liiklus
from tests.triggers.kit import failure

pytestmark = pytest.mark.parametrize("kind", [Liiklus])


@pytest.mark.parametrize(
    ("ends", "done", "want"),
    [
        ({0: 9, 1: 4}, {0: 2, 1: 4}, 7),
        ({0: 9, 1: -1}, {0: 2}, 7),
        ({0: -1, 1: -1}, {}, 0),
        ({0: 0, 1: -1}, {}, 1),
        ({0: 0}, {}, 1),
        ({0: 0, 1: 0}, {0: 0}, 1),
        pytest.param(dict.fromkeys(range(32), 0), {}, 0, id="empty in memory"),
        (dict.fromkeys(range(32), -1) | {0: 0}, {}, 1),
        ({0: 4}, {}, 5),
        ({0: 4, 1: 3}, {0: 90, 1: 1}, 2),
        ({0: 29, 1: 0}, {0: 0, 1: 0}, 29),
        ({0: 30, 1: 0}, {0: 0, 1: 0}, 20),
    ],
)
async def test_the_lag_is_cut_to_the_partitions(queue, ends, done, want):
    queue.ends, queue.acknowledged["work", 0] = ends, done
    assert (await queue.open().read()).count == want


async def test_a_lag_that_is_cut_still_activates_and_shows_progress(queue):
    queue.ends = {0: 500}
    source = queue.open({"activationLagThreshold": "100"})
    before = await source.read()
    queue.acknowledged["work", 0] = {0: 30}
    after = await source.read()
    assert (after.count, after.active, after.taken - before.taken) == (10, True, 30)


async def test_each_version_of_a_group_has_its_own_offsets(queue):
    queue.ends, queue.acknowledged["work", 2] = {0: 9}, {0: 6}
    assert (await queue.open({"groupVersion": "2"}).read()).count == 3


async def test_a_topic_with_no_partitions_is_unknown(queue):
    assert "no partitions" in str(await failure(queue.open({"topic": "absent"})))
