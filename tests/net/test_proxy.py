"""No test here connects to the hosts that it names: the proxy leads them all to loopback."""

import socket

import pytest
from aiohttp import web
from yarl import URL

from jobtide.api.policy import Policy
from jobtide.net import TENANT_HEADER, NetError, own_listener, tls_context
from jobtide.net.proxy import proxy_for
from tests.net.test_http import ok, request
from tests.support.forward_proxy import forward_proxy
from tests.support.web import serving

NAMES = {"inside.test": "127.0.0.1", "denied.test": "127.0.0.9"}
POLICY = Policy(timeout_s=60, denied_networks=("127.0.0.9",))


@pytest.fixture
async def proxy(monkeypatch):
    def addresses(host):
        if host not in NAMES:
            raise socket.gaierror
        return [NAMES[host]]

    monkeypatch.setattr("jobtide.net.addresses._addresses", addresses)
    async with forward_proxy(authorization="Basic bWU6cEBzcw==") as proxy:
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://me:p%40ss@{proxy.address}")
        yield proxy


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("", "http://a.test", False),
        ("", "http://localhost:1", True),
        ("", "http://127.3.0.1", True),
        ("", "http://[::1]", True),
        ("*", "http://a.test", True),
        ("b.test, A.test", "http://a.test", True),
        ("a.test", "http://x.a.test", True),
        ("a.test", "http://xa.test", False),
        (".a.test", "http://x.a.test", True),
        (".a.test", "http://a.test", False),
        ("*.a.test", "http://x.a.test", True),
        ("a.test:80", "http://a.test", True),
        ("a.test:80", "http://a.test:81", False),
        ("10.0.0.0/8", "http://10.1.2.3:9090", True),
        ("10.0.0.0/8", "http://11.1.2.3", False),
        ("10.1.2.3:80", "http://10.1.2.3", True),
        ("fd00::/8", "http://[fd00::1]", True),
        ("[fd00::1]:80", "http://[fd00::1]", True),
        ("2.3", "http://10.1.2.3", False),
        (",:80,", "http://a.test", False),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(no_proxy, url, direct):
    found = proxy_for(URL(url), {"http_proxy": "proxy:3128", "NO_PROXY": no_proxy})
    assert found == (None if direct else URL("http://proxy:3128"))


def test_each_scheme_has_its_variable_and_a_bad_one_is_named_but_not_shown():
    environ = {"HTTP_PROXY": "http://upper", "http_proxy": "http://lower"}
    assert proxy_for(URL("http://a.test"), environ) == URL("http://upper")
    assert proxy_for(URL("https://a.test"), environ) is None
    with pytest.raises(
        NetError, match=r"^the variable HTTPS_PROXY is not valid; use the form \S+$"
    ):
        proxy_for(URL("https://a.test"), {"HTTPS_PROXY": "socks5://me:secret@proxy"})


@pytest.mark.parametrize("host", ["inside.test", "only-the-proxy-knows.test"])
async def test_requests_go_through_the_proxy_by_name(proxy, authority, host):
    tls = tls_context(POLICY, ca=authority.ca)
    async with serving(ok) as plain, serving(ok, tls=authority.server_context(host)) as secure:
        await request(f"http://{host}:{plain.port}/a?b=c", POLICY)
        await request(f"https://{host}:{secure.port}/a", POLICY, tls=tls)
        assert proxy.requests == [
            f"GET http://{host}:{plain.port}/a?b=c",
            f"CONNECT {host}:{secure.port}",
        ]
    for (seen,) in (plain.seen, secure.seen):
        assert {"Authorization", "Proxy-Authorization"}.isdisjoint(seen.headers)
        assert TENANT_HEADER in seen.headers


async def test_an_exempt_host_is_reached_directly(proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", ".test")
    async with serving(ok) as server:
        await request(f"http://inside.test:{server.port}", POLICY)
    assert (proxy.requests, len(server.seen)) == ([], 1)


@pytest.mark.parametrize(
    "host", ["denied.test", "169.254.169.254", "metadata.google.internal.", "inside.test:8080"]
)
async def test_the_address_policy_holds_before_and_after_a_redirect(proxy, host):
    moved = {"status": 302, "headers": {"Location": f"http://{host}"}}
    async with serving(lambda _: web.Response(**moved)) as server:
        first = f"http://inside.test:{server.port}/"
        for url in (f"http://{host}", f"https://{host}", first):
            with own_listener("0.0.0.0", 8080), pytest.raises(NetError, match="address is denied"):
                await request(url, POLICY)
    assert proxy.requests == [f"GET {first}"]


async def test_the_proxy_itself_may_be_in_a_denied_network(proxy):
    async with serving(ok) as server:
        policy = Policy(timeout_s=60, denied_networks=("127.0.0.0/8",))
        assert (await request(f"http://outside.test:{server.port}", policy)).status == 200


async def test_a_proxy_that_refuses_is_named_without_its_password(proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"me:wrong-secret@{proxy.address}")
    with pytest.raises(NetError) as caught:
        await request("https://outside.test", POLICY)
    assert str(caught.value).startswith("outside.test:443 through the proxy: the proxy answered")
    assert "407" in str(caught.value)
    assert "secret" not in str(caught.value)
