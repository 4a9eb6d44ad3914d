import json

import pytest
from aiohttp import web

from tests.scalers.nats_operator import OperatedNats
from tests.support.process import http_get
from tests.triggers.kit import count


@pytest.fixture(params=["as installed", "as from 2.11"])
async def operated(request, tmp_path, triggers, serve):
    """The accounts orders, mail, twin and twin, with 1, 2, 3 and 4 messages."""

    async def newer(request):
        """Newer servers list no account for an ID that they do not have, and older ones all."""
        jsz = json.loads(http_get(f"http://127.0.0.1:{server.port}{request.path_qs}"))
        if (asked := request.query.get("acc")) and "accounts" not in request.query:
            listed = jsz.get("account_details", ())
            jsz["account_details"] = [each for each in listed if each["id"] == asked]
        server.asked.append(asked)
        return web.json_response(jsz)

    with OperatedNats(tmp_path, ["orders", "mail", "twin", "twin"]) as server:
        for messages, account in enumerate(server.accounts, 1):
            await server.fill(account, messages)
        address = f"127.0.0.1:{server.port}"
        if request.param != "as installed":
            address = (await serve(newer)).removeprefix("http://")
        where = {"natsServerMonitoringEndpoint": address, "stream": "work", "consumer": "workers"}
        server.open = lambda **metadata: triggers.open("nats-jetstream", where | metadata)
        server.asked = []
        yield server


async def test_an_account_is_found_by_its_name_or_its_id(operated):
    mail, twin = operated.accounts[1].id, operated.accounts[3].id
    for metadata, want in [
        ({"account": "orders"}, 1),
        ({"account": "mail"}, 2),
        ({"account": mail}, 2),
        ({"accountID": twin}, 4),
        ({"account": "orders", "accountID": twin}, 4),
    ]:
        assert await count(operated.open(**metadata)) == want


async def test_a_name_that_finds_no_one_account_asks_for_the_id(operated):
    assert "name of 2 accounts; set accountID" in await count(operated.open(account="twin"))
    assert "set accountID" in await count(operated.open(account="nobody"))
    assert "has no consumer" in await count(operated.open(account="mail", consumer="nobody"))


@pytest.mark.parametrize("operated", ["as from 2.11"], indirect=True)
async def test_a_name_is_looked_up_once(operated):
    source = operated.open(account="mail")
    await source.read()
    operated.asked.clear()
    assert (await count(source), operated.asked) == (2, [operated.accounts[1].id])
