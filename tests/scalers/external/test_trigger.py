import contextlib

import pytest

from jobtide.api.policy import Policy
from jobtide.net import addresses
from jobtide.scalers.common import wakeups
from tests.scalers.harnesses.external import External, ExternalPush, Scaler, fields
from tests.support.forward_proxy import forward_proxy
from tests.support.waiting import aeventually
from tests.triggers.kit import failure


@pytest.fixture
def kind():
    return External


async def test_the_scaler_is_told_the_owner_and_all_metadata(queue):
    metadata = {"scalerAddress": f"dns:///127.0.0.1:{queue.port}", "anyKey": " é "}
    metadata |= {"passwordFromEnv": "SET", "otherFromEnv": "UNSET"}
    await queue.open(metadata, env={"SET": "its value"}).read()
    asked = queue.scaler.asked
    name, namespace, *entries = fields(asked["GetMetricSpec"])
    assert (name, namespace) == ((1, b"work"), (2, b"default"))
    assert {(n, *(text.decode() for _, text in fields(entry))) for n, entry in entries} == {
        (3, "scalerAddress", metadata["scalerAddress"]),
        (3, "anyKey", " é "),
        (3, "passwordFromEnv", "its value"),
    }
    assert asked["IsActive"] == asked["GetMetricSpec"]
    assert fields(asked["GetMetrics"]) == [(1, asked["GetMetricSpec"]), (2, b"backlog")]


@pytest.mark.parametrize(
    ("targets", "values", "active", "want"),
    [
        pytest.param({"a": 0.5}, {"a": 2.5}, True, (2.5, 0.5), id="fractions"),
        pytest.param({"a": 2}, {"a": 300}, False, (300, 2), id="IsActive alone decides"),
        pytest.param({"a": 2, "b": 4}, {"x": 1, "y": 2}, True, (3, 3), id="several metrics"),
    ],
)
async def test_replies_give_kedas_numbers(queue, targets, values, active, want):
    scaler = queue.scaler
    scaler.targets, scaler.values, scaler.active = targets, values, active
    reading = await queue.open().read()
    assert (reading.count, reading.target, reading.active) == (*want, active)


@pytest.mark.parametrize(
    ("name", "want"),
    [("jobs", "s0-jobs"), ("a/b", "s0-a-b"), ("a\nb", "s0-external"), ("a" * 201, "s0-external")],
)
async def test_the_metric_has_the_scalers_name_even_after_a_failure(queue, name, want):
    queue.scaler.targets, source = {name: 1}, queue.open()
    await source.read()
    assert source.metric_name == want
    queue.scaler.targets = {}
    for _ in range(2):
        await failure(source)
    assert source.metric_name == want


@pytest.mark.parametrize(
    ("targets", "says"),
    [({}, "names no metric"), ({"a": 0}, "above 0"), ({"a" * 5000: 1}, "maxReplyBytes")],
    ids=["none", "zero", "huge"],
)
async def test_a_spec_that_cannot_be_used_is_an_error(queue, targets, says):
    queue.triggers.policy = Policy(timeout_s=20, max_reply_bytes=4000)
    queue.scaler.targets = targets
    assert says in str(await failure(queue.open()))


async def test_a_refusal_gives_its_status_and_not_its_text(queue):
    import grpc

    queue.scaler.refusal = grpc.StatusCode.INVALID_ARGUMENT
    error = await failure(queue.open())
    assert str(error) == f"127.0.0.1:{queue.port}: gRPC status INVALID_ARGUMENT"


async def test_tls_checks_both_sides(queue, authority):
    import grpc

    own, client = authority.server(), authority.client()
    pair = (own.key.encode(), own.cert.encode())
    credentials = grpc.ssl_server_credentials([pair], authority.ca.encode(), True)
    identity = {"tlsClientCert": client.cert, "tlsClientKey": client.key}
    async with contextlib.aclosing(await Scaler().start(credentials)) as scaler:
        port = scaler.port
        await queue.open(None, identity | {"caCert": authority.ca}, port=port).read()
        await queue.open({"unsafeSsl": "true"}, identity, port=port).read()
        assert "not trusted" in str(await failure(queue.open(None, identity, port=port)))
        assert str(port) in str(
            await failure(queue.open(None, {"caCert": authority.ca}, port=port))
        )
        assert "TLS" in str(await failure(queue.open(port=port)))


async def test_triggers_share_a_channel(queue, relay):
    await relay.up()
    for n in range(5):
        await queue.open({"anyKey": n}, port=relay.port).read()
    assert len(relay.clients) == 1


@pytest.mark.parametrize("kind", [ExternalPush])
async def test_the_stream_wakes_the_trigger_and_is_opened_again(queue):
    woken, streams = [], queue.scaler.streams
    source = queue.open(signal=lambda: woken.append(1))
    await source.read()
    for active in (True, False):
        await aeventually(lambda: streams)
        assert not source.signals
        woken.clear()
        streams[0].put_nowait(active)
        await aeventually(lambda: (source.signals, source.wakeup), (True, "StreamIsActive"))
        assert woken
        ended = streams[0]
        ended.put_nowait(None)
        await aeventually(lambda ended=ended: streams and ended not in streams)
    await source.aclose()
    await aeventually(lambda: streams, [])


@pytest.mark.parametrize("kind", [ExternalPush])
async def test_a_stream_that_is_refused_says_why_and_is_logged_once(queue, logs, monkeypatch):
    monkeypatch.setattr(wakeups, "_FIRST_WAIT_S", 0.01)
    queue.scaler.refuses_streams, claims = True, []
    source = queue.open(signal=lambda: claims.append(source.signals))
    await source.read()
    await aeventually(lambda: queue.scaler.streams_refused > 3)
    cause = "StreamIsActive failed: gRPC status UNIMPLEMENTED"
    assert (source.wakeup, set(claims)) == (f"polling only: {cause}", {False})
    assert [(entry["scaledjob"], entry["cause"]) for entry in logs] == [("default/work", cause)]


@pytest.mark.parametrize("exempt", [False, True])
async def test_the_proxy_is_used_unless_the_host_is_exempt(queue, authority, monkeypatch, exempt):
    import grpc

    monkeypatch.setattr(addresses, "_addresses", lambda _: ["127.0.0.1"])
    own = authority.server("scaler.test")
    credentials = grpc.ssl_server_credentials([(own.key.encode(), own.cert.encode())])
    async with (
        contextlib.aclosing(await Scaler().start(credentials)) as secure,
        forward_proxy() as proxy,
    ):
        monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy.address}")
        monkeypatch.setenv("NO_PROXY", ".test" if exempt else "other.test")
        targets = [f"scaler.test:{port}" for port in (queue.port, secure.port)]
        for target, ca in zip(targets, ("", authority.ca), strict=True):
            assert (await queue.open({"scalerAddress": target}, {"caCert": ca}).read()).count == 0
        assert proxy.requests == [f"CONNECT {target}" for target in targets if not exempt]
