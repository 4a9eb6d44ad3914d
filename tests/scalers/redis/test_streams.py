import pytest


@pytest.fixture
def stream(client, redis_server, name):
    """Six entries: one acknowledged, two held and three waiting."""
    client.xgroup_create(name, "workers", 0, mkstream=True)
    for number in range(1, 7):
        client.xadd(name, {"a": 1}, f"{number}-0")
    client.xreadgroup("workers", "one", {name: ">"}, 3)
    client.xack(name, "workers", "1-0")
    return {"address": redis_server.address, "stream": name}


LAG = {"consumerGroup": "workers", "lagCount": 2}


@pytest.mark.parametrize(
    ("mode", "want"),
    [
        pytest.param({"streamLength": 4}, (6, 4, True, None, None, None), id="length"),
        pytest.param({"consumerGroup": "workers"}, (2, 5, True, 3, 2, 3), id="pending"),
        pytest.param(LAG, (3, 2, False, 3, 2, 3), id="lag"),
        pytest.param(LAG | {"consumerGroup": "new"}, (6, 2, False, 6, 0, 0), id="no group yet"),
        pytest.param(LAG | {"stream": "none"}, (0, 2, False, 0, 0, 0), id="no stream yet"),
    ],
)
async def test_each_mode_gives_kedas_count_and_all_that_redis_knows(triggers, stream, mode, want):
    r = await triggers.read("redis-streams", stream | mode)
    assert (r.count, r.target, r.includes_held, r.waiting, r.held, r.taken) == want


async def test_the_lag_is_counted_when_redis_has_lost_track_of_it(triggers, client, stream, name):
    client.xdel(name, "5-0")
    assert client.xinfo_groups(name)[0]["lag"] is None
    assert (await triggers.read("redis-streams", stream | LAG)).count == 2


async def test_pending_entries_of_a_missing_group_are_unknown(triggers, stream):
    source = triggers.open("redis-streams", stream | {"consumerGroup": "new"})
    with pytest.raises(Exception, match="consumerGroup: the stream has no such group"):
        await source.read()


PENDING = {"consumerGroup": "workers"}


def user(client, name, *rights):
    client.execute_command("ACL", "SETUSER", name, "on", ">secret", "~*", "+xlen", *rights)
    return {"username": name, "password": "secret"}


@pytest.mark.parametrize(("mode", "want"), [({}, False), (LAG, False), (PENDING, True)])
async def test_only_a_count_of_pending_entries_needs_reclaiming(triggers, stream, mode, want):
    assert (await triggers.read("redis-streams", stream | mode)).needs_reclaim is want


@pytest.mark.parametrize("gone", [0, 300], ids=["few consumers", "many that have left"])
async def test_holders_are_the_consumers_with_pending_entries(triggers, client, stream, name, gone):
    for number in range(gone + 1):
        client.xgroup_createconsumer(name, "workers", f"idle-{number}")
    client.xreadgroup("workers", b"two\n\xff", {name: ">"}, 1)
    source = triggers.open("redis-streams", stream | LAG)
    assert (await source.read()).holders == {"one", "two \ufffd"}
    client.xclaim(name, "workers", "heir", 0, ["2-0", "3-0", "4-0"])
    assert (await source.read()).holders == {"heir"}
    assert (await triggers.read("redis-streams", stream)).holders is None


async def test_nothing_more_is_asked_while_nothing_is_held(triggers, client, stream, name):
    client.xack(name, "workers", "2-0", "3-0")
    login = user(client, name, "+xinfo|groups")
    assert (await triggers.read("redis-streams", stream | LAG, login)).holders == frozenset()
    assert not [entry for entry in client.acl_log() if entry["username"] == name]


@pytest.mark.parametrize(("right", "want"), [("+xinfo", {"one"}), ("+xinfo|groups", None)])
async def test_an_acl_costs_at_most_the_holders(triggers, client, stream, name, right, want):
    source = triggers.open("redis-streams", stream | LAG, user(client, name, right))
    for _ in range(3):
        reading = await source.read()
        assert (reading.count, reading.held, reading.holders) == (3, 2, want)
    refusals = sum(entry["count"] for entry in client.acl_log() if entry["username"] == name)
    assert refusals == (want is None)


async def test_a_huge_name_fails_no_read(triggers, client, stream, name):
    client.xreadgroup("workers", "x" * 6 * 2**20, {name: ">"}, 1)
    reading = await triggers.read("redis-streams", stream | LAG)
    assert (reading.count, reading.held, reading.holders) == (2, 3, None)


@pytest.mark.parametrize(("rights", "want"), [(["+eval", "+xrange"], 2), ([], None)])
async def test_a_lost_lag_is_counted_beside_pending_entries_if_that_is_allowed(
    triggers, client, stream, name, rights, want
):
    client.xdel(name, "5-0")
    login = user(client, name, "+xinfo", *rights)
    reading = await triggers.read("redis-streams", stream | PENDING, login, signal=lambda: None)
    assert (reading.count, reading.waiting) == (2, want)
    assert ("+eval" in reading.blind_spot) is (want is None)
