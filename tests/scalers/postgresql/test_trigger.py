from urllib.parse import quote

import pytest

from jobtide.api.policy import Policy
from jobtide.scalers.postgresql import listen
from tests.scalers.harnesses.databases import PostgreSql
from tests.support import bad_servers
from tests.support.databases import HOST, PASSWORD, USER, PgBouncer, PostgresServer
from tests.support.process import free_port
from tests.support.waiting import aeventually
from tests.triggers.kit import count, failure

USES_TLS = {"query": "select ssl::int from pg_stat_ssl where pid = pg_backend_pid()"}


@pytest.fixture
def kind():
    return PostgreSql


async def test_a_url_and_pairs_both_connect_and_set_the_search_path(queue):
    queue.server.sql(f"create schema {queue.name}; create view {queue.name}.seven as select 7")
    url = f"postgres://{USER}:{quote(PASSWORD, safe='')}@{HOST}:{queue.port}/postgres"
    pairs = f"host={HOST} port={queue.port} user={USER} password='{PASSWORD}' dbname=postgres"
    for text in (f"{url}?search_path={queue.name}", f"{pairs} options=-csearch_path={queue.name}"):
        metadata = {"query": "table seven", "connectionFromEnv": "DB", "host": "", "port": ""}
        assert (await queue.open(metadata, env={"DB": text}).read()).count == 7


async def test_any_other_option_is_a_run_time_parameter(queue):
    url = f"postgres://{USER}:{quote(PASSWORD, safe='')}@{HOST}:{queue.port}/postgres"
    pairs = f"host={HOST} port={queue.port} user={USER} password='{PASSWORD}' dbname=postgres"
    query = "select setting::int + current_setting('app.n')::int from pg_settings"
    metadata = {"query": f"{query} where name = 'lock_timeout'"}
    for text in (f"{url}?lock_timeout=1000&app.n=1", f"{pairs} Lock_Timeout=1s app.n=1"):
        assert (await queue.open(metadata, {"connection": text}).read()).count == 1001
    for option in ("planted=1", "lock_timeout=planted", "shared_buffers=1"):
        message = str(await failure(queue.open(None, {"connection": f"{url}?{option}"})))
        assert "metadata.connection: has a parameter that the server refuses" in message
        assert "planted" not in message
    writable = {"connection": f"{url}?default_transaction_read_only=off"}
    source = queue.open({"query": f"delete from {queue.name}"}, writable)
    assert "read-only" in str(await failure(source))


@pytest.mark.parametrize(
    ("mode", "host", "with_ca", "want"),
    [
        ("disable", HOST, False, 0),
        ("allow", HOST, False, 0),
        ("prefer", HOST, False, 1),
        ("require", HOST, False, 1),
        ("verify-ca", HOST, True, 1),
        ("verify-ca", HOST, False, "not trusted"),
        ("verify-full", "localhost", True, 1),
        ("verify-full", HOST, True, "not trusted"),
    ],
)
async def test_sslmode_means_what_it_means_to_libpq(queue, authority, mode, host, with_ca, want):
    source = queue.open(USES_TLS | {"sslmode": mode, "host": host}, {"ca": authority.ca * with_ca})
    if isinstance(want, str):
        assert want in str(await failure(source))
    else:
        assert (await source.read()).count == want


@pytest.mark.parametrize(("mode", "attempts"), [("require", 1), ("prefer", 2)])
async def test_only_a_mode_that_allows_it_goes_on_without_tls(queue, mode, attempts):
    with bad_servers.malformed(b"N") as plain:
        error = await failure(queue.open({"sslmode": mode}, port=plain.port))
        assert plain.connections == attempts
    assert ("does not offer TLS" in str(error)) == (mode == "require")


async def test_a_client_certificate_signs_in(queue, authority):
    queue.server.sql("create user certified")
    client = authority.client("certified")
    metadata = USES_TLS | {"userName": "certified", "sslmode": "require"}
    identity = {"cert": client.cert, "key": client.key, "password": ""}
    assert (await queue.open(metadata, identity).read()).count == 1
    assert (await failure(queue.open(metadata))).setup


async def test_the_operators_own_password_and_settings_are_not_used(queue, monkeypatch, tmp_path):
    (passfile := tmp_path / ".pgpass").touch(0o600)
    passfile.write_text(f"*:*:*:*:{PASSWORD}\n")
    own = {"PGPASSWORD": PASSWORD, "PGPASSFILE": passfile, "HOME": tmp_path}
    own |= {"PGSSLMODE": "verify-full", "PGTARGETSESSIONATTRS": "standby", "PGDATABASE": "none"}
    for name, value in own.items():
        monkeypatch.setenv(name, str(value))
    assert "invalid password" in str(await failure(queue.open(parameters={"password": ""})))
    assert (await queue.open({"sslmode": ""}).read()).count == 0


async def test_an_option_that_names_a_file_is_a_fault_of_the_settings(queue):
    error = await failure(queue.open(parameters={"connection": "host=db user=a passfile=/x"}))
    assert error.setup
    assert "metadata.connection: has passfile" in str(error)


async def test_the_first_host_that_will_do_is_used(queue):
    text = f"host={HOST},{HOST} port={free_port()},{queue.port} user={USER} dbname=postgres"
    text += f" password='{PASSWORD}' target_session_attrs="
    for role in ("primary", "prefer-standby"):
        assert (await queue.open(parameters={"connection": text + role}).read()).count == 0
    assert "no host has" in str(await failure(queue.open(None, {"connection": text + "standby"})))


async def test_an_azure_token_stands_for_the_password(queue):
    source = queue.open(parameters={"password": ""}, identity="azure", token=PASSWORD)
    assert (await source.read()).count == 0


async def test_notify_wakes_its_channels_triggers_even_after_an_outage(queue, relay):
    await relay.up()
    woken = []
    channels = ['Odd "name"; --', "other"]
    sources = [
        queue.open({"listenChannel": name}, port=relay.port, signal=lambda n=name: woken.append(n))
        for name in channels
    ]
    for _ in range(2):
        for source in sources:
            await source.read()
            await aeventually(lambda s=source: (s.signals, s.wakeup), (True, "LISTEN"))
        assert len(relay.clients) == 2
        woken.clear()
        queue.server.sql(f"select pg_notify('{channels[0]}', '')")
        await aeventually(lambda: woken, channels[:1])
        await relay.down()
        await aeventually(lambda: set(woken), set(channels))
        await aeventually(lambda: not any(source.signals for source in sources))
        assert sources[0].wakeup.startswith("polling only: LISTEN failed: ")
        await relay.up()


async def test_a_listener_that_falls_silent_is_noticed(queue, relay, monkeypatch):
    monkeypatch.setattr(listen, "_HEARTBEAT_S", 0.05)
    queue.triggers.policy = Policy(timeout_s=2)
    await relay.up()
    source = queue.open({"listenChannel": "work"}, port=relay.port, signal=lambda: None)
    await aeventually(lambda: count(source), 0)
    await aeventually(lambda: source.signals)
    relay.swallows = True
    await aeventually(lambda: source.wakeup, "polling only: LISTEN failed: no answer in time")
    relay.swallows = False
    await aeventually(lambda: source.signals)


async def test_a_standby_counts_and_says_that_it_cannot_listen(queue, authority):
    with PostgresServer(authority) as standby:
        standby.restart_as_standby()
        metadata = {"query": "select 3", "listenChannel": "work"}
        source = queue.open(metadata, port=standby.port, signal=lambda: None)
        assert await count(source) == 3
        await aeventually(lambda: "LISTEN failed: the server is a standby" in source.wakeup)


@pytest.fixture(scope="module")
def pooler(postgres_server):
    with PgBouncer(postgres_server) as server:
        yield server


async def test_notify_is_heard_through_a_pooler_in_session_mode(queue, pooler):
    woken = []
    metadata = {"dbName": "session", "listenChannel": "work"}
    source = queue.open(metadata, port=pooler.port, signal=lambda: woken.append(1))
    await source.read()
    await aeventually(lambda: (source.signals, source.wakeup), (True, "LISTEN"))
    woken.clear()
    queue.server.sql("notify work")
    await aeventually(lambda: woken)


async def test_a_pooler_in_transaction_mode_counts_and_claims_no_wake_up(queue, pooler, logs):
    queue.triggers.policy = Policy(timeout_s=2)
    await queue.add(2)
    claims = []
    metadata = {"dbName": "transaction", "listenChannel": "work"}
    source = queue.open(metadata, port=pooler.port, signal=lambda: claims.append(source.signals))
    await aeventually(lambda: count(source), 2)
    await aeventually(lambda: "transaction mode" in source.wakeup)
    assert source.wakeup.startswith("polling only: LISTEN failed: a test NOTIFY was not heard")
    assert set(claims) == {False}
    assert sum("transaction mode" in entry.get("cause", "") for entry in logs) == 1
    assert await count(source) == 2


async def test_a_parameter_that_a_pooler_refuses_is_a_fault_of_the_string(queue, pooler):
    text = f"host={HOST} port={pooler.port} user={USER} dbname=session lock_timeout=1"
    error = await failure(queue.open(None, {"connection": f"{text} password='{PASSWORD}'"}))
    assert "metadata.connection: has a parameter" in str(error)
