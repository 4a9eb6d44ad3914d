"""The operator's listeners, and the certificate of the one for HTTPS."""

import asyncio
import contextlib
import socket
import ssl

import pytest
from aiohttp import web

from jobtide.api.policy import Policy
from jobtide.kube.config import ConfigError
from jobtide.net import NetError, resolve
from jobtide.operator.certificate import server_context
from jobtide.operator.server import serving
from tests.support.process import free_port


async def ok(_):
    return web.Response(text="ok")


def listening(port, **options):
    return serving("--flag", f"127.0.0.1:{port}", [web.get("/", ok)], **options)


async def answers(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        return (await reader.read()).endswith(b"ok")
    return False


async def test_a_port_is_denied_to_triggers_only_while_it_is_served():
    async with listening(port := free_port()):
        with pytest.raises(NetError, match="own ports"):
            await resolve("127.0.0.1", port, Policy())
    assert await resolve("127.0.0.1", port, Policy()) == ["127.0.0.1"]
    socket.create_server(("127.0.0.1", port)).close()


async def test_a_port_in_use_is_named():
    async with listening(port := free_port()):
        with pytest.raises(ConfigError, match=f"--flag 127.0.0.1:{port}: .*in use"):
            await listening(port).__aenter__()


async def test_a_peer_with_too_many_connections_loses_its_own(monkeypatch):
    monkeypatch.setattr("jobtide.operator.server._MOST_CONNECTIONS", 4)

    def dial(source):
        return asyncio.open_connection("127.0.0.1", port, local_addr=(source, 0))

    async with listening(port := free_port()):
        scraper = await dial("127.0.0.2")
        crowd = [await dial("127.0.0.3") for _ in range(8)]
        assert await answers(*await dial("127.0.0.4"))
        assert await answers(*scraper)
        assert [await answers(*each) for each in crowd] == [False] * 6 + [True] * 2


async def test_a_renewed_certificate_is_served_once_both_files_match(authority, tmp_path):
    async def served():
        _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=authority.client_context())
        with contextlib.closing(writer):
            return ssl.DER_cert_to_PEM_cert(writer.get_extra_info("ssl_object").getpeercert(True))

    old, new = authority.server(), authority.server()
    (tmp_path / "tls.crt").write_text(old.cert)
    (tmp_path / "tls.key").write_text(old.key)
    async with listening(port := free_port(), tls=server_context(tmp_path)):
        assert await served() == old.cert
        (tmp_path / "tls.crt").write_text(new.cert)
        assert await served() == old.cert
        (tmp_path / "tls.key").write_text(new.key)
        assert await served() == new.cert
