"""A group's lag is right on every version of Redis, whatever the server itself makes of it."""

import random

import pytest

from jobtide.scalers.redis import lag
from tests.support.programs import program
from tests.support.servers import RedisServer


@pytest.fixture(scope="module", params=["redis-server@6.2", "redis-server@7.0", "redis-server"])
def redis_server(request, tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    server.command[0] = program(request.param)
    with server:
        yield server


class Stream:
    """Its entries are numbered from 1."""

    def __init__(self, client, name):
        self.client, self.name, self.last = client, name, 0
        client.xgroup_create(name, "workers", 0, mkstream=True)

    def add(self, n, value="x"):
        script = "for n = ARGV[1], ARGV[2] do redis.call('XADD', KEYS[1], n, 'a', ARGV[3]) end"
        self.client.eval(script, 1, self.name, self.last + 1, self.last + n, value)
        self.last += n

    def deliver(self, n):
        script = (
            "redis.call('XREADGROUP','GROUP','workers','one','COUNT',ARGV[1],'NOACK','STREAMS',"
        )
        self.client.eval(script + "KEYS[1],'>')", 1, self.name, n)

    def delete(self, number):
        self.client.xdel(self.name, number)

    def trim(self, length):
        self.client.xtrim(self.name, length, approximate=False)

    def move_group(self, number):
        self.client.xgroup_setid(self.name, "workers", number)


@pytest.fixture
def stream(client, name):
    return Stream(client, name)


@pytest.fixture
def metadata(redis_server, name):
    group = {"consumerGroup": "workers", "lagCount": 1}
    return {"address": redis_server.address, "stream": name} | group


@pytest.mark.parametrize(
    ("steps", "want"),
    [
        pytest.param({"add": 50_000, "deliver": 48_500, "delete": 49_000}, 1499, id="one deleted"),
        pytest.param({"add": 90_000, "deliver": 10, "delete": 20}, 89_989, id="few delivered"),
        pytest.param({"add": 5000, "move_group": 2000}, 3000, id="a group in the middle"),
        pytest.param({"add": 5000, "move_group": "2000-7"}, 3000, id="a group between entries"),
        pytest.param({"add": 100, "move_group": 999}, 0, id="a group past the end"),
        pytest.param({"add": 100, "deliver": 10, "trim": 20}, 20, id="overtaken by trimming"),
        pytest.param({"add": 100, "deliver": 90, "trim": 20}, 10, id="trimmed behind the group"),
        pytest.param({"add": 100, "deliver": 10, "trim": 0}, 0, id="trimmed to nothing"),
    ],
)
async def test_undelivered_entries_are_counted_exactly(triggers, stream, metadata, steps, want):
    for step, number in steps.items():
        getattr(stream, step)(number)
    reading = await triggers.read("redis-streams", metadata)
    assert (reading.count, reading.waiting, reading.blind_spot) == (want, want, "")
    assert (await triggers.read("redis-streams", metadata | {"lagCount": 0})).waiting == want


async def test_a_group_that_trimming_overtook_can_still_catch_up(triggers, stream, metadata):
    source = triggers.open("redis-streams", metadata)
    stream.add(100)
    stream.deliver(10)
    assert (await source.read()).count == 90
    for step, number, want in [("trim", 20, 20), ("add", 80, 100), ("deliver", 100, 0)]:
        getattr(stream, step)(number)
        assert (await source.read()).count == want


@pytest.mark.parametrize("seed", range(5))
async def test_any_history_gives_what_a_worker_would_get(triggers, client, stream, metadata, seed):
    chance = random.Random(seed)
    for _ in range(60):
        step = chance.choice([*["add", "deliver"] * 3, "delete", "trim", "move_group"])
        by_id = step in ("delete", "move_group")
        getattr(stream, step)(chance.randint(1, stream.last + 1 if by_id else 60))
        after = client.xinfo_groups(stream.name)[0]["last-delivered-id"]
        want = len(client.xrange(stream.name, f"({after}"))
        assert (await triggers.read("redis-streams", metadata)).count == want, step


@pytest.mark.parametrize(
    ("value", "most"), [("x", 2000), ("x" * 100_000, 150)], ids=["many", "big"]
)
async def test_a_count_that_would_cost_too_much_stops_low_and_says_so(
    triggers, stream, metadata, monkeypatch, value, most
):
    monkeypatch.setattr(lag, "_MOST_PAGES", 4)
    stream.add(3 * most, value)
    stream.move_group(3 * most // 2)
    reading = await triggers.read("redis-streams", metadata)
    assert 0 < reading.count <= most
    assert "too low" in reading.blind_spot
    stream.trim(0)
