import pytest
from aiohttp import web

from tests.scalers.harnesses.solace import SolaceDirect, SolaceQueue
from tests.support.process import free_port

MIB = 2**20


@pytest.fixture
async def broker(stand_in):
    return await stand_in(SolaceQueue)


@pytest.fixture
async def direct(stand_in):
    return await stand_in(SolaceDirect)


@pytest.mark.parametrize("kind", [SolaceQueue, SolaceDirect])
async def test_the_broker_whose_vpn_is_up_is_read_and_is_asked_first_from_then_on(stand_in, kind):
    standby, active = await stand_in(kind), await stand_in(kind)
    standby.state = "standby"
    await active.add(3)
    ports = (free_port(), standby.port, active.port)
    source = active.source(solaceSempBaseURL=", ".join(f"http://127.0.0.1:{n}/" for n in ports))
    for _ in range(2):
        assert (await source.read()).count == 3
    assert len(standby.seen) == 1
    active.state = "down"
    error = await active.error(solaceSempBaseURL=f"http://127.0.0.1:{active.port}")
    assert str(error) == f"127.0.0.1:{active.port}: the VPN is not up"


@pytest.mark.parametrize("kind", [SolaceQueue, SolaceDirect])
async def test_a_target_is_required(stand_in, kind):
    none = {"messageCountTarget": "0", "aggregatedClientTxMsgRateTarget": "0"}
    assert "set this above 0" in str(await (await stand_in(kind)).error(**none))


async def test_what_is_missing_is_named(broker):
    assert 'has no queue "absent" in VPN "a vpn"' in str(await broker.error(queueName="absent"))
    assert 'has no VPN "absent"' in str(await broker.error(messageVpn="absent"))


@pytest.mark.parametrize(
    ("targets", "count", "target", "level", "metric"),
    [
        (("10", "", ""), 20, 10, False, "msgcount"),
        (("", "2", ""), 6 * MIB, 2 * MIB, False, "msgspoolusage"),
        (("", "", "50"), 200, 50, True, "msgrcvrate"),
        (("10", "2", ""), 30, 10, False, "msgcount"),
        (("10", "2", "50"), 40, 10, True, "msgcount"),
        (("1", "2", "50"), 20, 1, False, "msgcount"),
    ],
)
async def test_the_target_that_asks_for_most_decides(broker, targets, count, target, level, metric):
    await broker.add(20)
    broker.queue["data"] |= {"msgSpoolUsage": 6 * MIB, "averageRxMsgRate": 200}
    keys = ("messageCountTarget", "messageSpoolUsageTarget", "messageReceiveRateTarget")
    source = broker.source(**dict(zip(keys, targets, strict=True)))
    reading = await source.read()
    assert (reading.count, reading.target, reading.level) == (count, target, level)
    assert (reading.waiting is None) == any(targets[1:])
    assert source.metric_name.endswith(metric)


async def test_any_of_the_three_values_activates(broker):
    await broker.add(2)
    assert (await broker.read(activationMessageCountTarget="5")).active
    quiet = {"activationMessageCountTarget": "5", "activationMessageSpoolUsageTarget": "1"}
    assert not (await broker.read(**quiet)).active
    broker.queue["data"]["averageRxMsgRate"] = 1
    assert (await broker.read(**quiet)).active


async def test_nothing_waits_while_egress_is_off(broker):
    await broker.add(2)
    broker.queue["data"]["egressEnabled"] = False
    reading = await broker.read()
    assert (reading.count, reading.waiting) == (2, 0)


async def test_holders_are_read_from_every_page(broker):
    await broker.add(9)
    broker.page_size = 2
    broker.queue["flows"] = {"a/1": 1, "b/1": 0, "c/1": 2, "d/1": 0, "e/1": 1}
    assert (await broker.read()).holders == {"a/1", "c/1", "e/1"}


@pytest.mark.parametrize(
    ("key", "want"),
    [
        ("aggregatedClientTxMsgRateTarget", 2 * (1 + 4 * 5)),
        ("aggregatedClientAverageTxMsgRateTarget", 2 * (10 + 4 * 5)),
        ("aggregatedClientTxByteRateTarget", 2 * (100 + 4 * 7 * 2048)),
        ("aggregatedClientAverageTxByteRateTarget", 2 * (1000 + 4 * 7 * 2048)),
    ],
)
async def test_rates_and_queued_messages_of_matching_clients_are_added_up(direct, key, want):
    client = {"rates": (1, 10, 100, 1000), "queued": (5, 7)}
    direct.clients = [client | {"name": name} for name in ("a<work>1", "b<work>2", "other")]
    direct.clients.append(client | {"name": "<work>", "vpn": "other"})
    metadata = {"aggregatedClientTxMsgRateTarget": "0", key: "10", "queuedMessagesFactor": "4"}
    assert await direct.count(clientNamePattern="<work>", **metadata) == want


async def test_each_client_of_every_page_counts_once(direct):
    direct.page_size = 3
    for _ in range(8):
        await direct.add(1)
    assert await direct.count() == 8


async def test_a_refused_command_is_not_zero(direct):
    direct.may_show = False
    error = str(await direct.error())
    assert "access level" in error
    assert "planted" not in error


async def test_only_a_show_command_is_sent_for_the_next_page(direct):
    more = "<more-cookie><rpc><clear/></rpc></more-cookie>"
    page = web.Response(text=f'<rpc-reply>{more}<execute-result code="ok"/></rpc-reply>')
    direct.next_replies = [{"data": {"state": "up"}}, page]
    assert "does more than show" in str(await direct.error())
    assert len(direct.seen) == 2
