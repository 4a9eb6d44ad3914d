import base64
from typing import ClassVar

import pytest

from jobtide.api.policy import Policy
from tests.scalers.harness import Case, Harness
from tests.scalers.json_api import call
from tests.support.process import Server, free_port, http_get
from tests.support.programs import program
from tests.support.waiting import aconsistently, aeventually
from tests.triggers.kit import count, failure

PASSWORD = "the-password"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


class EtcdServer(Server):
    """With `users`, the user reader may read the keys under /work/."""

    def __init__(self, folder, *flags, users=True):
        self.port, self.tls_port, self._users, self._login = free_port(), free_port(), users, {}
        self.url, peer = f"http://127.0.0.1:{self.port}", f"http://127.0.0.1:{free_port()}"
        urls = self.url + f",https://127.0.0.1:{self.tls_port}" * ("--cert-file" in flags)
        command = [program("etcd"), "--data-dir", folder / "data", "--bcrypt-cost", 4, *flags]
        command += ["--listen-client-urls", urls, "--advertise-client-urls", self.url]
        command += ["--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer]
        command += ["--initial-cluster", f"default={peer}"]
        command += ["--heartbeat-interval", 20, "--election-timeout", 100]
        super().__init__(command, log=folder / "log", ready=lambda: http_get(f"{self.url}/health"))

    def __enter__(self):
        self.start()
        if self._users:
            keys = {"key": encoded("/work/"), "range_end": encoded("/work0")}
            for name in ("root", "reader"):
                self.call("auth/user/add", name=name, password=PASSWORD)
                self.call("auth/role/add", name=name)
                self.call("auth/user/grant", user=name, role=name)
            self.call("auth/role/grant", name="reader", perm={"permType": "READ", **keys})
            self.call("auth/enable")
            self._login = {"name": "root", "password": PASSWORD}
        return self

    def call(self, path, **body):
        headers = {}
        if self._login:
            signed_in = call("POST", f"{self.url}/v3/auth/authenticate", self._login)
            headers["Authorization"] = signed_in["token"]
        return call("POST", f"{self.url}/v3/{path}", body, **headers)

    def put(self, key, value):
        self.call("kv/put", key=encoded(key), value=encoded(str(value)))

    def logins(self):
        name = 'grpc_server_started_total{grpc_method="Authenticate"'
        lines = http_get(f"{self.url}/metrics").splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(name))


class Etcd(Harness):
    type = "etcd"
    server = staticmethod(EtcdServer)
    wrong_password: ClassVar = {"password": "not-the-password"}
    total = 0

    async def start(self):
        self.port, self.key = self.server.port, f"/work/{self.name}"
        await self.add(0)

    def metadata(self, port):
        return {"endpoints": f"127.0.0.1:{port}", "watchKey": self.key, "value": 1}

    def parameters(self, port):
        return {"username": "reader", "password": PASSWORD}

    async def add(self, n):
        self.total += n
        self.server.put(self.key, self.total)

    async def parity_cases(self):
        yield Case("activation", {"activationValue": 3, "value": 1.5})
        yield Case("urls", {"endpoints": f"http://127.0.0.1:{self.port}"})
        names, env = {"usernameFromEnv": "U", "passwordFromEnv": "P"}, {"U": "root", "P": PASSWORD}
        yield Case("from env", names, {"username": None, "password": None}, env=env)
        yield Case("no key", {"watchKey": "/work/none"}, fails=True)


@pytest.fixture
def kind():
    return Etcd


async def watching(queue, metadata=None, **options):
    """A trigger whose watch stands, and the list of its signals from then on."""
    signals = []
    source = queue.open(metadata, signal=lambda: signals.append(1), **options)
    await source.read()
    await aeventually(lambda: source.signals)
    signals.clear()
    return source, signals


async def test_a_change_of_the_key_wakes_and_no_other_does(queue):
    source, signals = await watching(queue)
    queue.server.put(f"{queue.key}-other", 1)
    await aconsistently(lambda: signals, [], seconds=0.2)
    await queue.add(2.5)
    await aeventually(lambda: signals, [1])
    assert (await count(source), source.wakeup) == (2.5, "a watch")
    assert source.metric_name == f"s0-etcd--work-{queue.name}"


async def test_reads_and_the_watch_leave_a_member_that_hangs(queue, relay):
    queue.triggers.policy = Policy(timeout_s=1)
    await relay.up()
    ports = (free_port(), relay.port, queue.port)
    endpoints = ",".join(f"http://127.0.0.1:{port}" for port in ports)
    source, signals = await watching(queue, {"endpoints": endpoints})
    relay.swallows = True
    assert await count(source) == 0
    await aeventually(lambda: source.signals, False)
    await aeventually(lambda: source.signals)
    signals.clear()
    await queue.add(1)
    await aeventually(lambda: signals)


async def test_a_watch_outlasts_more_news_than_one_reply_may_hold(queue):
    source, signals = await watching(queue)
    for n in range(1, 9):
        queue.server.put(queue.key, "0" * 200_000)
        await aeventually(lambda: len(signals), n)
        assert source.signals


async def test_a_watch_that_stays_silent_is_renewed(queue):
    source, _ = await watching(queue, {"watchProgressNotifyInterval": 1})
    await aeventually(lambda: "no answer in time" in source.wakeup)
    await aeventually(lambda: source.signals)


async def test_triggers_share_a_login_and_two_connections(queue, relay):
    await relay.up()
    before = queue.server.logins()
    for target in range(1, 6):
        await watching(queue, {"value": target}, port=relay.port)
    assert (queue.server.logins() - before, len(relay.clients)) == (1, 2)


async def test_a_token_that_is_no_longer_good_costs_no_read(queue):
    source = queue.open()
    await source.read()
    queue.server.call("auth/user/changepw", name="reader", password=PASSWORD)
    assert await count(source) == 0


@pytest.mark.parametrize("value", ["", "planted", "NaN", "1_0"])
async def test_a_value_that_is_no_number_is_unknown(queue, value):
    queue.server.put(queue.key, value)
    assert str(await failure(queue.open())).endswith("the value at watchKey is not a number")


async def test_a_key_that_is_missing_or_forbidden_is_unknown(queue):
    assert "does not exist" in await count(queue.open({"watchKey": "/work/none"}))
    assert "PERMISSION_DENIED" in await count(queue.open({"watchKey": "/other"}))


@pytest.mark.parametrize("bad", ["unix:///run/etcd.sock", "unix:etcd", ",", "a:b"])
async def test_bad_endpoints_are_refused(queue, bad):
    assert "metadata.endpoints" in await count(queue.open({"endpoints": bad}))


async def test_tls_with_a_client_certificate_on_a_cluster_with_no_users(
    triggers, authority, tmp_path
):
    own, client = authority.server(), authority.client(password="the-key-password")
    flags = ["--cert-file", own.cert_file, "--key-file", own.key_file]
    flags += ["--client-cert-auth", "--trusted-ca-file", authority.ca_file]
    keys = {"ca": authority.ca, "cert": client.cert, "key": client.key}
    keys |= {"keyPassword": "the-key-password", "username": "any", "password": PASSWORD}
    with EtcdServer(tmp_path, *flags, users=False) as server:
        server.put("k", "4\n")
        address = f"127.0.0.1:{server.tls_port}"

        def read(endpoints, parameters):
            metadata = {"endpoints": endpoints, "watchKey": "k", "value": 1}
            return count(triggers.open("etcd", metadata, parameters))

        assert await read(address, keys | {"tls": "enable"}) == 4
        assert await read(f"https://{address}", keys) == 4
        assert address in await read(address, keys)
        assert address in await read(address, {"tls": "enable", "ca": authority.ca})
