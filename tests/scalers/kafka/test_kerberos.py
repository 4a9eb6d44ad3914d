import asyncio
import socket

import psutil
import pytest

from jobtide.api.policy import Policy
from jobtide.net import Address
from jobtide.scalers.kafka.kerberos import profile
from tests.scalers.harnesses.kafka import Kafka
from tests.scalers.kafka.front import PASSWORD, USER
from tests.scalers.kafka.realm import PROFILE, REALM, Realm
from tests.support.process import free_port

slow = pytest.mark.slow


@pytest.fixture
def realm(shared_server):
    return shared_server(Realm)


@pytest.fixture
async def kafka(stand_in, realm):
    kafka = await stand_in(Kafka)
    kafka.front.mechanisms, kafka.front.realm = ["GSSAPI"], realm
    login = {"sasl": "gssapi", "realm": REALM, "kerberosConfig": realm.profile}
    kafka.parameters = lambda port: login | {"username": USER, "password": PASSWORD}
    return kafka


@slow
async def test_a_password_signs_in_to_every_broker(kafka):
    await kafka.add(8)
    assert await kafka.count() == 8
    assert set(kafka.front.principals) == {f"{USER}@{REALM}"}


@slow
@pytest.mark.parametrize(
    ("user", "options"),
    [
        ("plain/operator.test", {}),
        ("newer", {"kind": "aes256-cts-hmac-sha384-192"}),
        pytest.param("tenth", {"version": 10}, id="its last byte is a line's end"),
    ],
)
async def test_a_keytab_signs_in(kafka, realm, user, options):
    login = {"username": user, "password": "", "keytab": realm.keytab(user, **options)}
    assert await kafka.count(login) == 0
    assert set(kafka.front.principals) == {f"{user}@{REALM}"}


@slow
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"password": "not-the-password"}, "refuses the password"),
        ({"username": "nobody"}, "does not know the user"),
        ({"kerberosServiceName": "other"}, "does not know the broker"),
        ({"password": "", "keytab": "\x05\x02\0\udcff"}, "keytab"),
    ],
)
async def test_a_refusal_names_the_fix(kafka, changes, words):
    error = await kafka.error(changes)
    assert words in str(error)
    assert error.setup
    assert not kafka.front.principals


@slow
async def test_a_keytab_of_another_user_or_with_old_keys_is_named(kafka, realm):
    login = {"username": "rotated", "password": "", "keytab": realm.keytab("rotated")}
    assert "no key of this user" in str(await kafka.error(login | {"username": USER}))
    realm.admin("cpw -randkey rotated")
    assert "refuses the password or the keytab" in str(await kafka.error(login))


@slow
async def test_a_kdc_that_is_down_is_passed_over_or_named(kafka, realm):
    down = PROFILE.format(port=free_port())
    error = await kafka.error({"kerberosConfig": down})
    assert ("no KDC answers" in str(error), error.setup) == (True, False)
    both = down.replace("# the only one", f"\nkdc = 127.0.0.1:{realm.port}")
    assert await kafka.count({"kerberosConfig": both}) == 0


@slow
async def test_a_silent_kdc_leaves_no_process_behind(kafka):
    kafka.triggers.policy = Policy(timeout_s=0.3)
    with socket.socket(type=socket.SOCK_DGRAM) as kdc:
        kdc.bind(("127.0.0.1", 0))
        silent = PROFILE.format(port=kdc.getsockname()[1])
        assert "no answer in time" in str(await kafka.error({"kerberosConfig": silent}))
    await asyncio.sleep(0)
    commands = (" ".join(child.cmdline()) for child in psutil.Process().children())
    assert not any("initiator.py" in command for command in commands)


@slow
async def test_a_namespace_whose_logins_hang_does_not_hold_up_another(kafka):
    loop, metadata = asyncio.get_running_loop(), kafka.metadata(kafka.port)
    with socket.socket(type=socket.SOCK_DGRAM) as kdc:
        kdc.bind(("127.0.0.1", 0))
        kdc.setblocking(False)
        silent = {"kerberosConfig": PROFILE.format(port=kdc.getsockname()[1])}
        login, askers = kafka.parameters(kafka.port) | silent, set()
        sources = [kafka.triggers.open("kafka", metadata, login, namespace="slow") for _ in "abc"]
        reads = [asyncio.create_task(source.read()) for source in sources]
        try:
            while len(askers) < len(reads):
                askers.add((await loop.sock_recvfrom(kdc, 4096))[1])
            assert await kafka.count() == 0
            assert not any(read.done() for read in reads)
        finally:
            for read in reads:
                read.cancel()
            await asyncio.wait(reads)


@slow
@pytest.mark.parametrize("by", ["the policy", "the credentials"])
async def test_a_kdc_is_guarded_like_any_host(kafka, realm, by):
    denied = ("127.0.0.2/32",) if by == "the policy" else ()
    kafka.triggers.policy = Policy(timeout_s=20, denied_networks=denied)
    login = {"kerberosConfig": realm.profile.replace("127.0.0.1", "127.0.0.2")}
    message = str(await kafka.error(login, {"hosts": None if denied else ["127.0.0.1"]}))
    assert "127.0.0.2" in message
    assert ("denied" if denied else "may not be sent") in message
    assert "127.0.0.2" in kafka.given.named_hosts


def test_the_library_gets_no_file_plug_in_or_name_from_a_profile():
    written = profile.parse("""
module /tenant/evil.so:x
include /etc/shadow
[libdefaults]
    default_client_keytab_name = FILE:/etc/krb5.keytab
    plugin_base_dir = /tenant
    dns_lookup_kdc = true
    permitted_enctypes = aes256-cts, aes128-cts
[plugins]
    clpreauth = {
        module = evil:/tenant/evil.so
    }
[realms]
    WORK.TEST = {
        kdc = tcp/kdc.work.test
        primary_kdc = other.test
        pkinit_identities = FILE:/etc/key.pem
    }
[domain_realm]
    .work.test = WORK.TEST
""")
    assert written.kdcs == [(REALM, Address("kdc.work.test", 88))]
    text = written.text(REALM, [(REALM, Address("::1", 88))])
    assert "/" not in text
    assert [line for line in text.splitlines() if "kdc " in line] == [
        " dns_lookup_kdc = false",
        "kdc = [::1]:88",
    ]
    assert "aes256-cts, aes128-cts" in text
    assert ".work.test = WORK.TEST" in text


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"keytab": "keys"}, "either password or keytab"),
        ({"password": ""}, "either password or keytab"),
        ({"realm": "OTHER.TEST"}, "kdc = host"),
        ({"realm": "A }"}, "give a realm"),
        ({"kerberosConfig": "[realms]\nWORK.TEST = {\nkdc = https://a/b\n}"}, "kerberosConfig"),
    ],
)
async def test_a_login_that_cannot_work_is_refused(triggers, changes, words):
    login = {"sasl": "gssapi", "username": USER, "password": PASSWORD, "realm": REALM}
    login |= {"kerberosConfig": PROFILE.format(port=free_port())} | changes
    metadata = {"bootstrapServers": f"127.0.0.1:{free_port()}", "consumerGroup": "g"}
    assert words in str(await triggers.error("kafka", metadata, login))
