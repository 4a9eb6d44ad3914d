"""What every trigger promises, checked against each family's server."""

import asyncio

import pytest

from jobtide.api.policy import Policy
from jobtide.triggers.binding import bind
from jobtide.triggers.catalog import load, trigger_types
from tests.scalers.harness import harnesses
from tests.support import bad_servers
from tests.support.waiting import aeventually
from tests.triggers.kit import count, failure, trigger_spec

HARNESSES = list(harnesses())
PLANTED = "planted-in-the-reply"


def each(applies=lambda kind: True):
    rows = [pytest.param(k, id=k.__name__, marks=k.marks) for k in HARNESSES if applies(k)]
    return pytest.mark.parametrize("kind", rows)


each_networked = each(lambda kind: kind.networked)


def open_trigger(queue, port=None, parameters=None, **options):
    return queue.open(parameters=parameters, port=port, signal=lambda: None, **options)


def test_every_type_with_a_backlog_has_a_harness():
    assert set(trigger_types()) - {kind.type for kind in HARNESSES} == {"cron"}


@each()
async def test_an_empty_queue_is_zero_and_not_active(queue):
    source = open_trigger(queue)
    reading = await source.read()
    # Direct messages are sent only while a client is there, so that type keeps one running.
    assert (reading.count, reading.active) == (0, queue.type == "solace-direct-messaging")
    assert source.warnings == ()


@each()
async def test_a_backlog_is_counted_and_reading_consumes_none_of_it(queue):
    source = open_trigger(queue)
    await queue.add(3)
    await aeventually(lambda: count(source), 3)
    for reader in (source, source, open_trigger(queue)):
        reading = await reader.read()
        assert (reading.count, reading.active) == (3, True)
        assert reading.includes_held is queue.includes_held
        assert not reading.held
    if queue.take:
        await queue.take(3)


@each()
async def test_the_settings_declare_what_a_reading_shows(queue):
    """The simulator goes by the settings alone."""
    reading = await open_trigger(queue).read()
    spec = trigger_spec(queue.type, queue.metadata(queue.port), auth=True)
    settings = (await bind(load(queue.type).settings_type, spec, queue.signed_in)).settings
    assert (settings.evidence_kind() in ("split", "counter")) == queue.tells_held
    assert settings.includes_held() == reading.includes_held
    assert (settings.is_level, settings.held_until_done) == (reading.level, reading.held_until_done)


@each(lambda kind: kind.take)
async def test_held_work_is_counted_as_the_reading_says(queue):
    source = open_trigger(queue)
    await queue.add(5)
    await aeventually(lambda: count(source), 5)
    taken = (await source.read()).taken
    await queue.take(2)

    async def numbers():
        reading = await source.read()
        return (reading.count, reading.waiting, reading.held)[: 3 if queue.tells_held else 1]

    total = 5 if queue.includes_held or queue.counts_held else 3
    await aeventually(numbers, (total, 3, 2) if queue.tells_held else (total,))
    if taken is not None and queue.tells_held:
        assert (await source.read()).taken == taken + 2


@each(lambda kind: kind.wrong_password or kind.signs_with_token)
async def test_a_wrong_password_is_an_error_that_does_not_show_it(queue):
    await open_trigger(queue).read()
    wrong = queue.wrong_password or {}
    message = str(await failure(open_trigger(queue, parameters=wrong, token="not-the-token")))
    assert f"127.0.0.1:{queue.port}" in message
    assert not any(secret in message for secret in ("not-the-token", *wrong.values()))


@each_networked
async def test_a_server_that_is_down_is_named_and_is_read_again_when_back(queue, relay):
    queue.triggers.policy = Policy(timeout_s=2)
    await queue.add(2)
    source = open_trigger(queue, relay.port)
    error = await failure(source)
    assert f"127.0.0.1:{relay.port}" in str(error)
    assert not error.setup
    await relay.up()
    await aeventually(lambda: count(source), 2)
    if not queue.redirects:
        await relay.down()

        async def is_named():
            return f"127.0.0.1:{relay.port}" in str(await count(source))

        await aeventually(is_named)
        await relay.up()
        await aeventually(lambda: count(source), 2)


@each_networked
async def test_a_server_that_never_answers_times_out(queue):
    queue.triggers.policy = Policy(timeout_s=0.1)
    with bad_servers.silent() as bad:
        assert bad.address in str(await failure(open_trigger(queue, bad.port)))


@each_networked
@pytest.mark.parametrize("reply", ["garbage", "http error", "http garbage", "endless"])
async def test_a_bad_reply_is_an_error_that_does_not_quote_it(queue, reply):
    queue.triggers.policy = Policy(timeout_s=0.3, max_reply_bytes=2**20)
    http = f"\r\nConnection: close\r\nContent-Length: {len(PLANTED)}\r\n\r\n{PLANTED}"
    replies = {
        "garbage": f"-{PLANTED}\r\n\x00\r\n",
        "http error": f"HTTP/1.1 500 {PLANTED}{http}",
        "http garbage": f"HTTP/1.1 200 OK{http}",
    }
    with (
        bad_servers.malformed(replies[reply].encode())
        if reply in replies
        else bad_servers.endless(**queue.endless)
    ) as bad:
        message = str(await failure(open_trigger(queue, bad.port)))
    assert bad.address in message
    assert PLANTED not in message
    assert message.isprintable()


@each_networked
@pytest.mark.parametrize("by", ["the policy", "the credentials"])
async def test_a_host_that_is_not_allowed_gets_no_connection(queue, by):
    denied = ("127.0.0.1/32",) if by == "the policy" else ()
    queue.triggers.policy = Policy(denied_networks=denied)
    with bad_servers.silent() as bad:
        error = await failure(open_trigger(queue, bad.port, hosts=None if denied else ()))
        assert bad.connections == 0
    assert ("denied" if denied else "may not be sent") in str(error)


@each_networked
async def test_the_settings_name_the_host_before_any_connection(queue):
    """Otherwise a shared login that names one host could be sent to another."""
    await failure(open_trigger(queue, hosts=()))
    assert queue.signed_in.named_hosts == {"127.0.0.1"}


@each_networked
async def test_closing_leaves_no_connection_or_task(queue, relay):
    await relay.up()
    await open_trigger(queue, relay.port).read()
    await queue.triggers.aclose()
    await aeventually(lambda: len(relay.clients), 0)

    def own_tasks():
        frames = (frame for task in asyncio.all_tasks() for frame in task.get_stack(limit=1))
        return [f for f in frames if f.f_globals.get("__name__", "").startswith("jobtide.")]

    await aeventually(own_tasks, [])
