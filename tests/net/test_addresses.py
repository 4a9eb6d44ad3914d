"""The rule is tested as a pure function: nothing here connects to the addresses it names."""

import pytest

from jobtide.api.policy import Policy
from jobtide.net import NetError, own_listener, resolve
from jobtide.net.addresses import DENIED, OWN, refusal

NO_LOOPBACK = Policy(denied_networks=("127.0.0.0/8", "::1"))


@pytest.mark.parametrize(
    "address",
    [
        "169.254.169.254",
        "169.254.0.1",
        "fe80::1",
        "fe80::1%eth0",
        "fd00:ec2::254",
        "168.63.129.16",
        "100.100.100.200",
        "::ffff:169.254.169.254",
        "64:ff9b::a9fe:a9fe",
        "2002:a9fe:a9fe::1",
        "2852039166",
        "not an address",
    ],
)
def test_link_local_and_metadata_addresses_are_denied_in_every_form(address):
    assert refusal(address, 80, Policy()) == DENIED
    assert refusal(address, 80, Policy().trusting()) == DENIED


@pytest.mark.parametrize(
    "address", ["10.0.0.1", "127.0.0.1", "::1", "169.255.0.1", "2001:db8::1", "fd00::1"]
)
def test_other_addresses_are_allowed(address):
    assert not refusal(address, 80, Policy())


@pytest.mark.parametrize("address", ["127.0.0.2", "::1", "0.0.0.0", "::", "::ffff:127.0.0.1"])
def test_a_denied_network_covers_every_way_into_it(address):
    assert refusal(address, 80, NO_LOOPBACK) == DENIED


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "127.1", "2130706433"])
async def test_a_name_is_checked_by_what_it_resolves_to(host):
    assert (await resolve(host, 6379, Policy(timeout_s=60)))[0] == "127.0.0.1"
    with pytest.raises(NetError, match=f"^{host}:6379: the address is denied"):
        await resolve(host, 6379, NO_LOOPBACK)


async def test_a_malformed_name_does_not_resolve():
    with pytest.raises(NetError, match="does not resolve"):
        await resolve("a..b", 1, Policy(timeout_s=60))


@pytest.mark.parametrize(
    ("bound", "address", "port", "refused"),
    [
        ("0.0.0.0", "127.0.0.1", 8080, True),
        ("0.0.0.0", "127.9.9.9", 8080, True),
        ("0.0.0.0", "0.0.0.0", 8080, True),
        ("::", "::ffff:127.0.0.1", 8080, True),
        ("127.0.0.1", "0.0.0.0", 8080, True),
        ("127.0.0.1", "127.0.0.2", 8080, False),
        ("0.0.0.0", "127.0.0.1", 8081, False),
        ("0.0.0.0", "203.0.113.7", 8080, False),
    ],
)
def test_our_own_listener_is_denied_by_every_local_address(bound, address, port, refused):
    with own_listener(bound, 8080):
        assert refusal(address, port, Policy().trusting()) == (OWN if refused else "")
    assert not refusal(address, port, Policy())
