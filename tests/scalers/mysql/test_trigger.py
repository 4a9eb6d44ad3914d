import socket

import pytest

from tests.scalers.harnesses.databases import MariaDb, MySql
from tests.support import bad_servers
from tests.support.databases import DATABASE, HOST, PASSWORD, USER
from tests.triggers.kit import failure

pytestmark = pytest.mark.slow

USES_TLS = {
    "query": "select variable_value <> '' from performance_schema.session_status"
    " where variable_name = 'Ssl_cipher'"
}


@pytest.fixture
def kind():
    return MySql


def go_form(port, options, host=HOST):
    return {"connectionString": f"{USER}:{PASSWORD}@tcp({host}:{port})/{DATABASE}?{options}"}


@pytest.mark.parametrize(
    ("tls", "host", "with_ca", "want"),
    [
        ("false", HOST, False, 0),
        ("preferred", HOST, False, 1),
        ("skip-verify", HOST, False, 1),
        ("true", "localhost", True, 1),
        ("true", "localhost", False, "not trusted"),
        ("true", HOST, True, "not trusted"),
    ],
)
async def test_tls_means_what_it_means_to_the_go_driver(queue, authority, tls, host, with_ca, want):
    parameters = go_form(queue.port, f"tls={tls}", host) | {"ca": authority.ca * with_ca}
    source = queue.open(USES_TLS, parameters)
    if isinstance(want, str):
        assert want in str(await failure(source))
    else:
        assert (await source.read()).count == want


async def test_a_server_without_tls_is_not_sent_the_login_when_tls_is_required(queue):
    greeting = b"\x0a8.0.0\0" + b"\1\0\0\0" + b"saltsalt\0" + b"\xff\xf7" + bytes(29)
    packet = len(greeting).to_bytes(4, "little") + greeting
    with bad_servers.malformed(packet, speaks_first=True) as plain:
        error = await failure(queue.open(None, go_form(plain.port, "tls=skip-verify")))
    assert "does not offer TLS" in str(error)


async def test_the_time_zone_of_the_connection_string_applies(queue):
    query = {"query": "select timestampdiff(hour, utc_timestamp(), now())"}
    parameters = go_form(queue.port, "parseTime=true&time_zone=%27%2B02%3A00%27")
    assert (await queue.open(query, parameters).read()).count == 2


@pytest.mark.parametrize("kind", [MySql, MariaDb])
@pytest.mark.parametrize(
    ("options", "query"),
    [
        ("lock_wait_timeout=7", "@@lock_wait_timeout"),
        ("@@session.lock_wait_timeout=3&@more=4", "@@lock_wait_timeout + @more"),
        ("time_zone=%2B07:00", "timestampdiff(hour, utc_timestamp(), now())"),
        ("sql_mode=CONCAT('ANSI_QUOTES',',PIPES_AS_CONCAT')", "'' || '7'"),
        ("sql_mode=&sql_select_limit=0", "7 + length(@@sql_mode)"),
    ],
)
async def test_any_other_option_sets_a_variable(queue, options, query):
    source = queue.open({"query": f"select {query}"}, go_form(queue.port, options))
    assert (await source.read()).count == 7


@pytest.mark.parametrize("kind", [MySql, MariaDb])
@pytest.mark.parametrize("options", ["planted=1", "password='planted'", "time_zone=planted"])
async def test_a_variable_that_the_server_refuses_is_a_fault_of_the_string(queue, options):
    message = str(await failure(queue.open(None, go_form(queue.port, options))))
    assert "metadata.connectionString: has a variable that the server refuses" in message
    assert "planted" not in message
    assert (await queue.open().read()).count == 0


@pytest.mark.parametrize("kind", [MariaDb])
async def test_the_time_limit_is_set_whatever_version_is_announced(queue):
    with socket.create_connection((HOST, queue.port)) as wire:
        assert wire.recv(100)[5:12] == b"8.0.11\0"
    source = queue.open({"query": "select @@max_statement_time", "timeout": "1500ms"})
    assert (await source.read()).count == 1.5


async def test_no_variable_makes_the_session_writable(queue):
    parameters = go_form(queue.port, "transaction_read_only=0&autocommit=0")
    source = queue.open({"query": f"drop table {queue.name}"}, parameters)
    assert "read-only" in str(await failure(source))


async def test_a_refused_login_is_a_fault_of_the_settings(queue):
    error = await failure(queue.open(None, queue.wrong_password))
    assert error.setup
    assert "access denied (MySQL error 1045)" in str(error)
