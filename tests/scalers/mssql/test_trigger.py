import asyncio
import ssl
import struct
from typing import ClassVar
from urllib.parse import quote

import psutil
import pytest

from jobtide.api.policy import Policy
from jobtide.net import Address
from jobtide.scalers.common.dsn import DsnError
from jobtide.scalers.mssql import dsn
from tests.scalers.harness import Case
from tests.scalers.harnesses.wire_sql import WireSql
from tests.scalers.mssql import server as tds
from tests.support import bad_servers
from tests.support.databases import DATABASE, HOST, PASSWORD, USER
from tests.support.process import free_port
from tests.triggers.kit import failure

INT = b"\x38"
SEVEN = struct.pack("<i", 7)
IN_PROCEDURE = tds.done(0x11, 1, 0xFF)
RESULTS = {
    "bigint": (tds.result(b"\x26\x08", struct.pack("<Bq", 8, 2**33)) + tds.done(), 2**33),
    "decimal": (tds.result(b"\x6a\x05\x05\x02", struct.pack("<BBI", 5, 1, 250)) + tds.done(), 2.5),
    "dbo.procedure": (
        tds.message(0, kind=0xAB) + IN_PROCEDURE + tds.result(INT, SEVEN) + IN_PROCEDURE
        + tds.result(INT, bytes(4)) + IN_PROCEDURE + b"\x79" + bytes(4) + tds.done(kind=0xFE),
        7,
    ),
    "many": (tds.result(INT, SEVEN, *[bytes(4)] * 3000) + tds.done(), 7),
}  # fmt: skip


class MsSql(WireSql):
    type = "mssql"
    endless: ClassVar = {"head": b"", "filler": b"\x04\x00\x00\x10" + bytes(12)}

    account, database = (USER, PASSWORD), DATABASE
    encryption, packet_size = tds.OFF, tds.PACKET

    parity_differences: ClassVar = {
        "no result: only jobtide fails": "A query that selects nothing is a mistake, not zero.",
    }

    async def start(self):
        await super().start()
        self.tls = self.authority.server_context("localhost")
        self.tls.maximum_version = ssl.TLSVersion.TLSv1_2
        self.logins, self.batches = [], []
        self.replies = {query: reply for query, (reply, _) in RESULTS.items()}

    async def talk(self, reader, writer, route=None):
        await tds.Connection(self, reader, writer).serve(route)

    async def gateway(self, *route):
        return await self.listen(lambda *streams: self.talk(*streams, route))

    async def strict_port(self):
        tls = self.authority.server_context("localhost")
        tls.set_alpn_protocols(["tds/8.0"])
        return await self.listen(self.talk, ssl=tls)

    def metadata(self, port):
        server = {"host": HOST, "port": port, "username": USER, "database": DATABASE}
        return server | {"query": self.count("new"), "targetValue": 1}

    def string(self, more="", port=None, host=HOST):
        pairs = f"server={host},{port or self.port};uid={USER};pwd={PASSWORD};{more}"
        return {"connectionString": pairs}

    def forms(self):
        port, password = self.port, quote(PASSWORD, safe="")
        return {
            "url": f"sqlserver://{USER}:{password}@{HOST}:{port}?database={DATABASE}",
            "ado": f'Data Source=tcp:{HOST},{port}; User ID={USER}; Password="{PASSWORD}"; a=b;',
            "odbc": f"odbc:server={HOST};port={port};user id={USER};password={{{PASSWORD}}}",
        }

    async def parity_cases(self):
        yield Case("activation", {"activationTargetValue": 3, "targetValue": 2.5})
        for form, string in self.forms().items():
            yield Case(form, parameters={"connectionString": string})
        yield Case("env", {"passwordFromEnv": "PW"}, {"password": None}, env={"PW": PASSWORD})
        for query in (*RESULTS, "select 2.5", "select '4'", "select 1 where 0"):
            yield Case(query, {"query": query})
        for query in ("select null", "select 1, 2", "select * from missing"):
            yield Case(query, {"query": query}, fails=True)
        yield Case("no result", {"query": "delete from tasks where 0"}, fails=True)
        for more in ("encrypt=disable", "encrypt=true;TrustServerCertificate=true"):
            yield Case(more, parameters=self.string(more))
        yield Case("untrusted", parameters=self.string("encrypt=false"), fails=True)
        yield Case("redirect", parameters=self.string(port=await self.gateway(HOST, self.port)))
        partner = f"failoverpartner={HOST};failoverport={self.port}"
        yield Case("failover", parameters=self.string(partner, free_port()))
        yield Case("ntlm", {"username": f"CORP\\{USER}"}, {"password": "password"})
        self.encryption = tds.ON
        yield Case("forced encryption")
        trusting = self.string("TrustServerCertificate=true;pwd=")
        yield Case("pod identity", parameters=trusting, identity="azure-workload")


@pytest.fixture
def kind():
    return MsSql


async def test_each_form_of_connection_string_signs_in(queue):
    await queue.add(2)
    for string in queue.forms().values():
        assert (await queue.open(None, {"connectionString": string}).read()).count == 2
    more = "app name=mine;ApplicationIntent=ReadOnly;Initial Catalog=jobs"
    await queue.open(None, queue.string(more)).read()
    login = queue.logins[-1]
    assert (login.application, login.read_only, login.database) == ("mine", True, "jobs")


@pytest.mark.parametrize(
    ("string", "want"),
    [
        ("sqlserver://db", {"addresses": (("db", 1433),), "user": "", "encryption": None}),
        ("sqlserver://u:a%23b@[::1]:2/x", {"addresses": (("::1", 2),), "password": "a#b"}),
        ("sqlserver://db/SQLExpress", {"addresses": (("db", 1434),), "instance": "SQLExpress"}),
        ("server=db\\one,7", {"addresses": (("db", 7),), "instance": ""}),
        ("Server=(local);Port=7;Encrypt=Yes", {"addresses": (("localhost", 7),)}),
        ('addr=a;pwd=" x;""=y";uid=u', {"password": ' x;"=y', "user": "u"}),
        ("odbc: server = a ;;password={ ;}}{ } ;x", {"password": " ;}{ "}),
        ("odbc:server=a;password=b}c ", {"password": "b}c"}),
        ("server=a,2;failoverpartner=b", {"addresses": (Address("a", 2), Address("b", 2))}),
    ],
)
def test_a_connection_string_is_read_as_kedas_driver_reads_it(string, want):
    found = dsn.parse(string)
    assert {name: getattr(found, name) for name in want} == want


@pytest.mark.parametrize(
    ("string", "says"),
    [
        ("planted", "is neither a URL"),
        ("postgres://planted", "must start with sqlserver://"),
        ("odbc:server=a;password={planted", "does not end"),
        ("server=a;certificate=/planted.pem", "the authentication parameter ca"),
        ("server=np:\\\\a\\pipe\\planted", "not valid"),
        ("server=a,planted", "needs a port"),
        ("server=a;encrypt=planted", "use one of"),
        ("server=a;authenticator=krb5", "use one of ntlm"),
        ("server=a;TrustServerCertificate=planted", "neither true nor false"),
        ("server=a;pwd=" + "planted" * 20, "more than 128"),
    ],
)
def test_a_bad_connection_string_is_not_quoted(string, says):
    with pytest.raises(DsnError, match=says) as raised:
        dsn.parse(string)
    assert "planted" not in str(raised.value)


@pytest.mark.parametrize(
    ("server", "options", "with_ca", "want"),
    [
        (tds.OFF, "", False, "login"),
        (tds.ON, "", False, "all"),
        (tds.NOT_SUPPORTED, "", False, "none"),
        (tds.OFF, "encrypt=disable", False, "none"),
        (tds.ON, "encrypt=disable", False, "needs TLS"),
        (tds.OFF, "encrypt=false", False, "not trusted"),
        (tds.OFF, "encrypt=true", False, "not trusted"),
        (tds.OFF, "encrypt=true;TrustServerCertificate=true", False, "all"),
        (tds.NOT_SUPPORTED, "encrypt=true", False, "does not offer TLS"),
        (tds.OFF, "", True, "not trusted"),
        (tds.OFF, "HostNameInCertificate=localhost", True, "all"),
    ],
)
async def test_encrypt_means_what_it_means_to_kedas_driver(queue, server, options, with_ca, want):
    queue.encryption = server
    source = queue.open(None, queue.string(options) | {"ca": queue.authority.ca * with_ca})
    if " " in want:
        assert want in str(await failure(source))
        assert not queue.logins
    else:
        assert (await source.read()).count == 0
        assert queue.logins[0].encrypted == want


async def test_strict_encryption_comes_first_and_trusts_no_stranger(queue):
    port, options = await queue.strict_port(), "encrypt=strict;TrustServerCertificate=true"
    string = queue.string(options, port, "localhost")
    assert "not trusted" in str(await failure(queue.open(None, string)))
    assert (await queue.open(None, string | {"ca": queue.authority.ca}).read()).count == 0


async def test_an_azure_token_goes_only_to_a_trusted_server_and_follows_a_redirect(queue):
    port = await queue.gateway("localhost\\node", queue.port)
    metadata, trusted = {"host": "localhost"}, {"password": "", "ca": queue.authority.ca}
    source = queue.open(metadata, {"password": ""}, identity="azure")
    assert "not trusted" in str(await failure(source))
    assert (await queue.open(metadata, trusted, port=port, identity="azure").read()).count == 0
    assert [(login.token, login.server) for login in queue.logins] == [
        ("a-token", "localhost"),
        ("a-token", "localhost\\node"),
    ]
    scope = "https://database.windows.net/.default"
    assert set(queue.signed_in.tokens_asked) == {("azure", scope, "localhost")}
    other = queue.open(metadata, trusted, port=port, identity="azure", token="another")
    assert "login failed" in str(await failure(other))


async def test_a_redirect_is_guarded_and_bounded(queue):
    with bad_servers.silent() as elsewhere:
        port = await queue.gateway("localhost", elsewhere.port)
        assert "may not be sent" in str(await failure(queue.open(port=port, hosts=[HOST])))
        assert elsewhere.connections == 0
    for _ in range(3):
        port = await queue.gateway(HOST, port)
    assert "again and again" in str(await failure(queue.open(port=port)))


async def test_the_failover_partner_is_asked_when_the_server_is_down(queue):
    string = queue.string(f"failoverpartner=localhost;failoverport={queue.port}", free_port())
    assert (await queue.open(None, string).read()).count == 0
    assert queue.signed_in.named_hosts == {HOST, "localhost"}


async def test_a_named_instance_is_found_through_the_browser(queue, monkeypatch):
    class Browser(asyncio.DatagramProtocol):
        def datagram_received(self, data, sender):
            tcp = f"tcp;{queue.port};" * (data == b"\x04JOBS\0")
            found = f"ServerName;DB;InstanceName;JOBS;IsClustered;No;Version;16.0;{tcp};".encode()
            browser.sendto(struct.pack("<BH", 5, len(found)) + found, sender)

    loop = asyncio.get_running_loop()
    browser, _ = await loop.create_datagram_endpoint(Browser, local_addr=(HOST, 0))
    queue.stack.callback(browser.close)
    monkeypatch.setattr(dsn, "_BROWSER_PORT", browser.get_extra_info("sockname")[1])
    assert (await queue.open({"host": f"{HOST}\\JOBS", "port": ""}).read()).count == 0
    assert "no TCP port" in str(await failure(queue.open({"host": f"{HOST}\\X", "port": ""})))


async def test_a_domain_user_signs_in_with_ntlm(queue):
    user = {"username": f"CORP\\{USER}"}
    assert (await queue.open(user, {"password": "password"}).read()).count == 0
    assert (queue.logins[0].user, queue.logins[0].password) == ("", "")
    assert (await failure(queue.open(user, {"password": "another"}))).setup


async def test_the_first_number_is_the_count_and_no_row_is_zero(queue):
    wanted = {query: number for query, (_, number) in RESULTS.items()}
    wanted |= {"select 2.5": 2.5, "select '4'": 4, "select 1 where 0": 0}
    for query, number in (wanted | {"select 6" + " " * 9000: 6}).items():
        assert (await queue.open({"query": query}).read()).count == number
    assert len(queue.logins) == 1


async def test_what_is_not_one_number_is_an_error_that_quotes_nothing(queue):
    queue.replies["half"] = tds.result(INT, SEVEN) + tds.message(8134) + tds.done()
    queue.replies["cut short"] = tds.result(INT, SEVEN)[:-2]
    long_text = b"\xe7\xff\xff" + tds.COLLATION
    queue.replies["cut in a chunk"] = tds.result(long_text, struct.pack("<QI", 8, 8) + b"4\0")
    queue.replies["cancelled"] = tds.result(INT) + tds.done(0x20)
    queue.replies["discarded"] = tds.result(INT) + tds.done(0x100)
    for query, says in {
        "cancelled": "not that of SQL Server",
        "discarded": "not that of SQL Server",
        "cut in a chunk": "not that of SQL Server",
        "cut short": "not that of SQL Server",
        "select null": "COALESCE",
        "select 1, 2": "2 columns",
        "select 'planted'": "other than a number",
        "select * from planted": "no such table or view (SQL Server error 208)",
        "delete from tasks": "no result",
        "half": "SQL Server error 8134",
    }.items():
        message = str(await failure(queue.open({"query": query})))
        assert says in message
        assert "planted" not in message


async def test_held_work_comes_from_a_second_query_and_writes_are_undone(queue):
    await queue.add(5)
    await queue.take(2)
    assert (await queue.open({"query": "delete from tasks returning 1"}).read()).count == 1
    reading = await queue.open({"heldQuery": queue.count("held")}).read()
    assert (reading.count, reading.held) == (3, 2)
    assert [reset for _, reset in queue.batches] == [True, False, False, True, False, False, False]


async def test_a_slow_query_is_given_up_and_others_do_not_wait_for_it(queue):
    slow = asyncio.create_task(queue.open({"query": "WAITFOR", "timeout": "1m"}).read())
    error = await failure(queue.open({"query": "WAITFOR", "timeout": "50ms"}))
    assert "raise timeout" in str(error)
    assert (await queue.open().read()).count == 0
    assert not slow.done()
    slow.cancel()
    await asyncio.wait([slow])


async def test_a_server_cannot_make_it_use_much_memory(queue):
    queue.triggers.policy = Policy(timeout_s=20, max_reply_bytes=10_000)
    queue.packet_size, before = 10**9, psutil.Process().memory_info().vms
    assert (await queue.open().read()).count == 0
    assert psutil.Process().memory_info().vms - before < 5 * 10**8
    assert "message too long" in str(await failure(queue.open({"query": "many"})))


async def test_a_connection_that_was_cut_is_replaced_unnoticed(queue, relay):
    await relay.up()
    source = queue.open(port=relay.port)
    await source.read()
    await relay.down()
    await relay.up()
    assert (await source.read()).count == 0
