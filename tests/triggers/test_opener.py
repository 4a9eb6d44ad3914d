"""An OpenTrigger's own behaviour, with a trigger that does what each test says."""

import asyncio
import math
from typing import Annotated

import pytest

from jobtide.api.policy import Policy
from jobtide.auth.credentials import AuthError
from jobtide.triggers import A, Key, Reading, Settings, Trigger, TriggerError, opener
from tests.support.waiting import aeventually
from tests.triggers.kit import FakeCredentials, count, failure


class PuppetSettings(Settings, frozen=True, kw_only=True):
    password: Annotated[str, Key("A secret.", A, secret=True)] = ""
    heals: Annotated[bool, Key("Whether its connection heals.")] = False


class Script:
    """`outcome` is raised, awaited, or taken as fields of the Reading."""

    def __init__(self):
        self.outcome = {}
        self.opened, self.closed = [], []
        self.connecting = None


@pytest.fixture
def script(monkeypatch):
    script = Script()

    class Puppet(Trigger[PuppetSettings]):
        settings_type = PuppetSettings
        endpoint = "queue:1"
        metric = "puppet-a/b.c"

        async def start(self):
            key, heals = self.settings.password, self.settings.heals
            await self.context.shared(key, self.connect, self.disconnect, keep_on_failure=heals)

        async def connect(self):
            script.opened.append(self.settings.password)
            if script.connecting:
                await script.connecting
            return self.settings.password

        async def disconnect(self, connection):
            script.closed.append(connection)

        async def read(self):
            if isinstance(script.outcome, BaseException):
                raise script.outcome
            if callable(script.outcome):
                await script.outcome()
            return Reading(**{"count": 1, "target": 1, "active": True} | script.outcome)

    monkeypatch.setattr(opener, "find", lambda spec, local: Puppet)
    return script


@pytest.mark.parametrize(
    ("outcome", "message", "setup"),
    [
        (TriggerError("bad\x1b[2J hunter2\n"), "queue:1: bad [2J *** ", False),
        (TriggerError("x" * 900), "queue:1: " + "x" * 590 + "…", False),
        (TriggerError("is gone", key="name"), "spec.triggers[0].metadata.name: is gone", True),
        (RuntimeError("the reply"), "queue:1: the read failed with RuntimeError", False),
        (ConnectionRefusedError(111, "the reply"), "queue:1: connection refused", False),
        (asyncio.CancelledError(), "queue:1: the server closed the connection", False),
        (AuthError("Secret a/b is missing"), "Secret a/b is missing", True),
        ({"count": math.nan}, "queue:1: the count is not a finite number", False),
        ({"target": 0}, "queue:1: the target is not a number above 0", False),
        ({"hints": math.inf}, "queue:1: taken or hints is not a finite number", False),
        ({"holders": "pod-1"}, "queue:1: holders is not a set of names", False),
        ({"holders": {1}}, "queue:1: holders is not a set of names", False),
        (asyncio.Future, "queue:1: no answer within 2 s", False),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_any_failure_is_a_safe_trigger_error_and_the_next_read_recovers(
    triggers, script, outcome, message, setup
):
    if outcome is asyncio.Future:
        triggers.policy = Policy(timeout_s=1)
    trigger = triggers.open("puppet", {}, {"password": "hunter2"})
    script.outcome = outcome
    error = await failure(trigger)
    assert (str(error), error.setup, error.__cause__) == (message, setup, None)
    script.outcome = {}
    assert (await count(trigger), trigger.metric_name) == (1, "s0-puppet-a-b-c")


async def test_a_changed_secret_is_announced_and_used_at_the_next_read(triggers, script):
    credentials, changed = FakeCredentials({"password": "old"}), asyncio.Event()
    trigger = triggers.open("puppet", {}, credentials=credentials, changed=changed.set)
    await trigger.read()
    credentials.parameters["password"] = "new"
    await trigger.read()
    assert script.opened == ["old"]
    credentials.on_change()
    await trigger.read()
    assert (changed.is_set(), script.opened, script.closed) == (True, ["old", "new"], ["old"])


async def test_credentials_stay_open_to_report_a_late_secret_and_each_is_closed(triggers, script):
    secret, made = {"password": AuthError("Secret a/b is missing")}, []

    def new(on_change):
        made.append(FakeCredentials(secret)(on_change))
        return made[-1]

    trigger = triggers.open("puppet", {}, credentials=new)
    error = await failure(trigger)
    assert str(error) == "spec.triggers[0].authenticationRef: Secret a/b is missing"
    assert (error.setup, made[0].closed) == (True, 0)
    secret["password"] = "here"
    made[0].on_change()
    await trigger.read()
    assert [each.closed for each in made] == [1, 0]
    await trigger.aclose()
    assert [each.closed for each in made] == [1, 1]
    assert "closed" in await count(trigger)


@pytest.mark.parametrize("turns", range(12))
async def test_nothing_stays_open_if_it_is_closed_while_its_secret_changes(triggers, script, turns):
    secret, made = {"password": "old"}, []

    def new(on_change):
        made.append(FakeCredentials(secret)(on_change))
        return made[-1]

    trigger = triggers.open("puppet", {"heals": True}, credentials=new)
    script.outcome = TriggerError("the password is wrong")
    await failure(trigger)
    script.outcome, secret["password"] = {}, "new"
    made[0].on_change()
    reading = asyncio.create_task(trigger.read())
    for _ in range(turns):
        await asyncio.sleep(0)
    reading.cancel()
    await asyncio.wait([reading])
    await triggers.aclose()
    assert [each.closed for each in made] == [1] * len(made)
    assert sorted(script.closed) == sorted(script.opened)


async def test_a_shared_thing_lives_until_its_last_holder_closes(triggers, script):
    first, second, other = (triggers.open("puppet", {}, {"password": p}) for p in "aab")
    await asyncio.gather(first.read(), second.read(), other.read())
    await first.aclose()
    assert (script.opened, script.closed) == (["a", "b"], [])
    await second.aclose()
    assert script.closed == ["a"]


@pytest.mark.parametrize("heals", [False, True])
async def test_a_failure_to_open_reaches_all_who_wait_and_is_not_kept(triggers, script, heals):
    both = [triggers.open("puppet", {"heals": heals}) for _ in range(2)]
    script.connecting = asyncio.Future()
    reads = asyncio.gather(*map(count, both))
    await aeventually(lambda: script.opened)
    script.connecting.set_exception(TriggerError("refused"))
    assert await reads == ["queue:1: refused"] * 2
    script.connecting = None
    assert await asyncio.gather(*map(count, both)) == [1, 1]
    await triggers.aclose()
    assert (len(script.opened), len(script.closed)) == (2, 1)


async def test_the_holder_that_opens_a_shared_thing_may_leave_before_it_is_open(triggers, script):
    first, second = (triggers.open("puppet", {}) for _ in range(2))
    script.connecting = asyncio.Future()
    reads = [asyncio.create_task(count(trigger)) for trigger in (first, second)]
    await aeventually(lambda: script.opened)
    reads[0].cancel()
    await first.aclose()
    script.connecting.set_result(None)
    assert (await reads[1], len(script.opened), script.closed) == (1, 1, [])


@pytest.mark.parametrize(("heals", "opened"), [(False, 2), (True, 1)])
@pytest.mark.parametrize("holders", [1, 2])
async def test_a_failure_replaces_a_shared_thing_unless_it_heals(
    triggers, script, heals, opened, holders
):
    all_open = [triggers.open("puppet", {"heals": heals}) for _ in range(holders)]
    await asyncio.gather(*map(count, all_open))
    script.outcome = TriggerError("broken")
    await failure(all_open[0])
    script.outcome = {}
    await all_open[0].read()
    await triggers.aclose()
    assert len(script.opened) == len(script.closed) == opened


async def test_cancelling_a_read_cancels_it_and_the_next_starts_afresh(triggers, script):
    trigger, script.outcome = triggers.open("puppet", {}), asyncio.Future
    reading = asyncio.create_task(trigger.read())
    await aeventually(lambda: script.opened)
    await asyncio.sleep(0)
    reading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reading
    script.outcome = {}
    assert (await count(trigger), len(script.opened)) == (1, 2)


@pytest.mark.parametrize("counter", ["taken", "hints"])
async def test_a_counter_never_falls_when_it_starts_again(triggers, script, counter):
    trigger, seen = triggers.open("puppet", {}), []
    for value in (5, 7, None, 0, 3):
        script.outcome = {counter: value}
        seen.append(getattr(await trigger.read(), counter))
    assert seen == [5, 7, None, 7, 10]


@pytest.mark.parametrize(
    ("given", "want"),
    [
        pytest.param({"a\x1b[2Jb"}, {"a [2Jb"}, id="control characters"),
        pytest.param({"x" * 900}, {"x" * 511 + "…"}, id="a long name"),
        pytest.param({"::ffff:10.0.0.1", "::FFFF:A00:2"}, {"10.0.0.1", "10.0.0.2"}, id="mapped"),
        pytest.param({"::1", "::x"}, {"::1", "::x"}, id="not mapped"),
        pytest.param(set(map(str, range(2001))), None, id="too many"),
    ],
)
async def test_holders_are_plain_and_bounded(triggers, script, given, want):
    script.outcome = {"holders": given}
    assert (await triggers.read("puppet", {})).holders == want


async def test_a_blind_spot_shows_no_secret(triggers, script):
    script.outcome = {"blind_spot": "hunter2\nmay not look"}
    reading = await triggers.read("puppet", {}, {"password": "hunter2"})
    assert reading.blind_spot == "*** may not look"
