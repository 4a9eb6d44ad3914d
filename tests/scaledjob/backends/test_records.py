"""What every backend keeps of a ScaledJob's record."""

import json

from tests.support.waiting import aeventually

FIRST = {"proven": {"revision": "b82a", "jobTargetRef": {"args": ["é <&>", None, 2**40, {}]}}}


async def load(follower):
    data = await follower.set.load_record()
    return data and json.loads(data)


async def save(follower, record):
    await follower.set.save_record(json.dumps(record).encode())


async def test_the_last_record_outlasts_a_restart(stored, following):
    scaled_job, last = stored(), None
    for records in ([FIRST], [{"long": "x" * 100_000}, {"short": 1}], [{}], []):
        async with following(scaled_job) as follower:
            assert await load(follower) == last
            for last in records:
                await save(follower, last)
                assert await load(follower) == last


async def test_a_record_is_read_afresh(stored, following):
    scaled_job = stored()
    async with following(scaled_job) as old, following(scaled_job) as new:
        assert await load(old) is await load(new) is None
        await save(old, FIRST)
        assert await load(new) == FIRST
        await save(new, {"next": 1})
        assert await load(old) == {"next": 1}


async def test_each_scaled_job_has_its_own_record(stored, following):
    async with following(stored()) as one, following(stored(name="work-2")) as two:
        await save(one, FIRST)
        assert await load(two) is None
        await save(two, {"other": 1})
        assert await load(one) == FIRST


async def test_a_record_is_no_job_and_outlasts_them_all(place, stored, following):
    scaled_job = stored()
    async with following(scaled_job) as follower:
        await save(follower, FIRST)
        await follower.set.create(follower.next_job())
        [name] = await aeventually(place.running)
        place.finish(name)
        await aeventually(follower.slots, [])
        assert await follower.set.delete(follower.job(name))
        await aeventually(follower.jobs, ())
    async with following(scaled_job) as follower:
        assert (follower.jobs(), await load(follower)) == ((), FIRST)
