import gzip
from contextlib import aclosing

import pytest
from aiohttp import web

from jobtide.api.policy import Policy
from jobtide.net import (
    TENANT_HEADER,
    HttpClient,
    NetError,
    Reply,
    StatusError,
    own_listener,
    tls_context,
)
from tests.support import bad_servers
from tests.support.process import free_port
from tests.support.web import serving


async def request(url, policy=None, method="GET", **options):
    async with aclosing(HttpClient(policy or Policy())) as client:
        return await client.request(method, url, **{"timeout_s": 60} | options)


def ok(seen):
    return {"ok": True}


def redirect(to, status=307):
    def answer(seen):
        moved = web.Response(status=status, headers={"Location": to})
        return ok(seen) if seen.path == "/end" else moved

    return answer


async def test_users_text_stays_text_in_the_query_and_a_urls_password_becomes_a_header():
    async with serving(ok) as server:
        url = server.url.replace("//", "//me:p%40ss@") + "/?a=1"
        assert (await request(url, params={"q": "x&y=#"})).json() == {"ok": True}
        with pytest.raises(NetError, match="characters that are not allowed"):
            await request(server.url, headers={"X": "a\r\nInjected: 1"})
    (seen,) = server.seen
    assert seen.query == {"a": "1", "q": "x&y=#"}
    assert seen.headers["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_denied_address_is_refused_after_dns(host):
    policy = Policy(denied_networks=("127.0.0.1", "::1"))
    async with serving(ok) as server:
        with pytest.raises(NetError, match="the address is denied"):
            await request(f"http://{host}:{server.port}", policy)
    assert server.seen == []


async def test_a_denied_address_is_refused_after_a_redirect():
    async with (
        serving(ok, host="127.0.0.2") as denied,
        serving(redirect(denied.url)) as first,
    ):
        with pytest.raises(NetError, match=r"127\.0\.0\.2:\d+: the address is denied"):
            await request(first.url, Policy(denied_networks=("127.0.0.2",)))
    assert (len(first.seen), denied.seen) == (1, [])


async def test_headers_and_bodies_follow_a_redirect_only_within_the_origin():
    secret = {"X-Token": "hunter2"}
    async with serving(redirect("/end")) as near, serving(redirect(f"{near.url}/end")) as far:
        await request(near.url, method="POST", headers=secret, body=b"hunter2")
        assert (near.seen[-1].headers["X-Token"], near.seen[-1].body) == ("hunter2", b"hunter2")
        await request(far.url, headers=secret)
        assert "X-Token" not in near.seen[-1].headers
        with pytest.raises(NetError, match="not sent to another origin"):
            await request(far.url, method="POST", body=b"hunter2")
    assert len(near.seen) == 3


BOMB = {"body": gzip.compress(b"0" * 2**22), "headers": {"Content-Encoding": "gzip"}}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (redirect("/again"), "more than 5 redirects"),
        (redirect("file:///hunter2"), "redirected to an invalid URL"),
        (
            lambda _: web.Response(status=403, reason="hunter2", text="hunter2"),
            "HTTP 403 Forbidden",
        ),
        (lambda _: web.Response(text="hunter2"), "not the JSON expected"),
        (lambda _: web.Response(**BOMB), "maxReplyBytes"),
    ],
)
async def test_a_bad_reply_is_named_and_never_quoted(answer, message):
    async with serving(answer) as server:
        url = server.url.replace("//", "//me:hunter2@") + "/hunter2?hunter2"
        with pytest.raises(NetError, match=message) as caught:
            (await request(url, Policy(max_reply_bytes=2**16))).json()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("server", "timeout_s", "message"),
    [
        (bad_servers.silent, 0.1, "no answer within 0.1 s"),
        (bad_servers.endless, 60, "maxReplyBytes"),
        (bad_servers.malformed, 60, "is not HTTP"),
    ],
)
async def test_a_server_that_misbehaves_is_cut_off(server, timeout_s, message):
    with server() as bad, pytest.raises(NetError, match=f"^{bad.address}: .*{message}"):
        await request(bad.url, timeout_s=timeout_s)


async def test_a_closed_port_or_a_bad_url_is_named():
    with pytest.raises(NetError, match="connection refused"):
        await request(f"http://127.0.0.1:{free_port()}")
    for url in ("ftp://127.0.0.1", "127.0.0.1:80", "http://", "http://127.0.0.1:port"):
        with pytest.raises(NetError, match="the URL is not valid"):
            await request(url)


async def test_a_status_can_be_checked_later_and_gzip_is_inflated():
    async with serving(lambda _: web.Response(status=404, **BOMB)) as server:
        reply = await request(server.url, check=False)
    assert len(reply.body) == 2**22
    with pytest.raises(StatusError) as caught:
        reply.check()
    assert caught.value.status == 404


async def test_a_server_is_trusted_by_its_ca_a_ca_directory_or_unsafe_ssl(authority, tmp_path):
    (tmp_path / "ca.crt").write_text(authority.ca)
    (tmp_path / "notes.txt").write_text("not a certificate")
    async with serving(ok, tls=authority.server_context()) as server:
        with pytest.raises(NetError, match="certificate is not trusted"):
            await request(server.url)
        await request(server.url, Policy(ca_dirs=(str(tmp_path),)))
        for settings in ({"ca": authority.ca}, {"unsafe_ssl": True}):
            await request(server.url, tls=tls_context(Policy(), **settings))
    assert len(server.seen) == 3


async def test_a_client_certificate_is_presented(authority):
    client = authority.client(password="pw")
    identity = {"cert": client.cert, "key": client.key, "key_password": "pw"}
    async with serving(ok, tls=authority.server_context(require_client=True)) as server:
        with pytest.raises(NetError):
            await request(server.url, tls=tls_context(Policy(), ca=authority.ca))
        await request(server.url, tls=tls_context(Policy(), ca=authority.ca, **identity))
    assert len(server.seen) == 1


def test_bad_pem_text_is_named(authority):
    client = authority.client(password="pw")
    for settings, message in [
        ({"ca": "junk"}, "`ca` is not a PEM"),
        ({"cert": client.cert}, "needs both"),
        ({"cert": client.cert, "key": client.key}, "`keyPassword` is wrong"),
    ]:
        with pytest.raises(NetError, match=message):
            tls_context(Policy(), **settings)


async def test_every_request_is_marked_as_a_tenants_whatever_headers_are_given():
    hiding = {"Connection": TENANT_HEADER, TENANT_HEADER.lower(): ""}
    async with serving(ok) as last, serving(redirect(f"{last.url}/end")) as first:
        await request(first.url, headers=hiding)
    for (seen,) in (first.seen, last.seen):
        assert (seen.headers[TENANT_HEADER], seen.headers.get("Connection")) == ("1", None)


async def test_our_own_listener_gets_no_connection():
    with bad_servers.silent() as server, own_listener("0.0.0.0", server.port):
        with pytest.raises(NetError, match="one of jobtide's own ports"):
            await request(server.url)
        assert server.connections == 0


def test_a_reply_of_too_many_objects_is_not_decoded():
    with pytest.raises(NetError, match="over 1,000,000 objects"):
        Reply("a:1", 200, {}, b"[%s{}]" % (b"{}," * 10**6)).json()
