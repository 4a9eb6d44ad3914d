import datetime
from types import SimpleNamespace
from urllib.parse import quote

import bson
import pytest

from jobtide.api.policy import Policy
from jobtide.net import addresses
from tests.scalers.harnesses.databases import MongoDb
from tests.support.databases import DATABASE, HOST, PASSWORD, USER
from tests.support.waiting import aeventually
from tests.triggers.kit import count, failure

pytestmark = pytest.mark.slow

LOGIN = f"{USER}:{quote(PASSWORD, safe='')}"


@pytest.fixture
def kind():
    return MongoDb


def url(port, options):
    return {"connectionString": f"mongodb://{LOGIN}@{HOST}:{port}/{DATABASE}?{options}"}


async def test_queries_are_extended_json(queue):
    for year in (2001, 2002, 2003):
        queue.collection.insert_one({"due": datetime.datetime(year, 6, 1)})
    query = '{"due": {"$lt": {"$date": "2003-01-01T00:00:00Z"}}}'
    reading = await queue.open({"query": query, "heldQuery": "{}"}).read()
    assert (reading.count, reading.held) == (2, 3)


@pytest.mark.parametrize(
    ("query", "want"),
    [
        ('{"s": {"$regex": "^new", "$ne": "new-held"}}', 2),
        ('{"s": {"$nin": ["new"], "$regex": "^NEW", "$options": "i"}}', 2),
        ('{"$or": [{"s": {"$not": {"$regex": "^new", "$ne": "new-held"}}}]}', 2),
        ('{"s": {"$in": [{"$regex": "HELD", "$options": "i"}, "old"]}}', 2),
        ('{"s": {"$regularExpression": {"pattern": "^NEW", "options": "i"}}}', 3),
        ('{"n": {"$gt": 0}, "n": {"$lt": {"$numberLong": "3"}}}', 2),
        ('{"s": {"$ne": "new", "$ne": "old"}}', 2),
        ('{"n": {"$lt": 99999999999999999999}}', 4),
        ('{"b": {"$binary": {"base64": "AQ==", "subType": "00"}}}', 1),
        ('{"b": {"$binary": "AQ==", "$type": "00"}}', 1),
        ('{"_id": {"$gt": {"$oid": "000000000000000000000000"}}}', 4),
        ('{"at": {"$date": {"$numberLong": "0"}}, "ts": {"$timestamp": {"t": 1, "i": 2}}}', 4),
    ],
)
async def test_every_key_of_a_query_applies(queue, query, want):
    common = {"at": datetime.datetime(1970, 1, 1), "ts": bson.Timestamp(1, 2)}
    for n, state in enumerate(["new", "new-too", "new-held", "old"]):
        queue.collection.insert_one({"s": state, "n": n, "b": bytes([n])} | common)
    assert (await queue.open({"query": query}).read()).count == want


@pytest.mark.parametrize(
    ("metadata", "says"),
    [
        ({"query": "state = new"}, "metadata.query: use a JSON object"),
        ({"query": '{"_id": {"$oid": "planted"}}'}, "extended JSON"),
        ({"heldQuery": '{"a": {"$undefined": true}}'}, "metadata.heldQuery: is not valid"),
        ({"query": '{"a": {"$binary": "", "$type": "00", "$ne": "planted"}}'}, "extended JSON"),
        ({"query": '{"a": {"$planted": 1}}'}, "refuses the query"),
        ({"dbName": "a.b", "username": ""}, "not a valid name"),
        ({"username": "nobody"}, "authentication failed"),
    ],
)
async def test_bad_settings_are_named(queue, metadata, says):
    error = await failure(queue.open(metadata))
    assert error.setup
    assert says in str(error)
    assert "planted" not in str(error)


async def test_options_that_contradict_each_other_are_named(queue):
    error = await failure(queue.open(None, url(queue.port, "loadBalanced=true&replicaSet=rs")))
    assert "metadata.connectionString: has options" in str(error)


async def test_the_server_ends_a_slow_query(queue):
    await queue.add(200)
    slow = '{"$expr": {"$reduce": {"input": {"$range": [0, {"$add": [999999, {"$strLenCP":'
    slow += ' "$state"}]}]}, "initialValue": 0, "in": {"$add": ["$$value", 1]}}}}'
    assert "raise timeout" in str(await failure(queue.open({"query": slow, "timeout": "10ms"})))


async def fails_saying(text, source):
    """Every read must fail. On a slow machine the first may run out of time before it knows why."""

    async def says_it():
        return text in str(await failure(source))

    await aeventually(says_it)


async def test_tls_checks_the_certificate_unless_told_not_to(queue, authority):
    queue.triggers.policy = Policy(timeout_s=2)
    client = authority.client()
    given = {"tls": "enable", "ca": authority.ca, "cert": client.cert, "key": client.key}
    for parameters in (given, url(queue.port, "tls=true&tlsInsecure=true")):
        await aeventually(lambda p=parameters: count(queue.open(None, p)), 0)
    await fails_saying("not trusted", queue.open(None, url(queue.port, "tls=true")))


async def test_the_certificates_name_is_checked_unless_told_not_to(queue, authority, monkeypatch):
    monkeypatch.setattr(addresses, "_addresses", lambda _: [HOST])
    queue.triggers.policy = Policy(timeout_s=2)
    text = f"mongodb://{LOGIN}@alias.test:{queue.port}/{DATABASE}?directConnection=true&tls=true"
    strict = {"connectionString": text, "ca": authority.ca}
    await fails_saying("Hostname mismatch", queue.open(None, strict))
    lenient = strict | {"connectionString": f"{text}&tlsAllowInvalidHostnames=true"}
    await aeventually(lambda: count(queue.open(None, lenient)), 0)


async def test_a_member_that_the_replica_set_names_must_be_allowed_too(queue):
    queue.triggers.policy = Policy(timeout_s=2)
    source = queue.open(None, url(queue.port, "replicaSet=rs"), hosts=[HOST])
    await fails_saying(
        f"localhost:{queue.port}: these credentials may not be sent to localhost", source
    )


async def test_hosts_from_srv_records_are_used_and_guarded(queue, authority, monkeypatch):
    from dns import asyncresolver, name, resolver

    member = "one.db.example.test"

    async def records(_, kind, **options):
        if kind == "TXT":
            raise resolver.NoAnswer
        found = [SimpleNamespace(target=name.from_text(member), port=queue.port)]
        return type("Answer", (list,), {"rrset": SimpleNamespace(ttl=60)})(found)

    monkeypatch.setattr(asyncresolver, "resolve", records)
    # Only the guard's look-up knows the name, so the driver must dial the address that it checked.
    monkeypatch.setattr(addresses, "_addresses", lambda _: [HOST])
    queue.triggers.policy = Policy(timeout_s=2)
    text = f"mongodb+srv://{LOGIN}@db.example.test/{DATABASE}?tlsInsecure=true"
    barred = queue.open(None, {"connectionString": text}, hosts=["db.example.test"])
    await fails_saying(f"may not be sent to {member}", barred)
    await queue.add(2)
    await aeventually(lambda: count(queue.open(None, {"connectionString": text})), 2)


async def test_a_change_stream_wakes_the_trigger(queue):
    woken = []
    await queue.add(1)
    source = queue.open({"watchChanges": "true"}, signal=lambda: woken.append(1))
    await source.read()
    await aeventually(lambda: source.signals)
    woken.clear()
    await queue.take(1)
    await aeventually(lambda: woken)
    assert ((await source.read()).count, source.wakeup) == (0, "a change stream")


@pytest.mark.parametrize("fault", ["lacks the action changeStream", "is a view"])
async def test_a_change_stream_that_is_refused_says_why(queue, logs, fault):
    await queue.add(1)
    database, metadata = queue.collection.database, {"watchChanges": "true"}
    if fault == "is a view":
        metadata["collection"] = f"{queue.name}-view"
        database.command("create", metadata["collection"], viewOn=queue.name, pipeline=[])
    else:
        rights = [{"resource": {"db": DATABASE, "collection": ""}, "actions": ["find"]}]
        database.command("createRole", queue.name, privileges=rights, roles=[])
        database.command("createUser", queue.name, pwd=PASSWORD, roles=[queue.name])
        metadata["username"] = queue.name
    source = queue.open(metadata, signal=lambda: None)
    assert await count(source) == 1
    await aeventually(lambda: fault in source.wakeup)
    assert not source.signals
    assert [f"polling only: {entry['cause']}" for entry in logs] == [source.wakeup]
