from typing import Annotated, Literal

import pytest

from jobtide.auth.credentials import AuthError
from jobtide.triggers import A, E, Key, M, Settings, Target
from jobtide.triggers.binding import bind, bind_offline
from jobtide.triggers.check import check_trigger, named_hosts
from jobtide.triggers.settings import Duration, Pairs
from tests.triggers.kit import FakeCredentials, trigger_spec


class Example(Settings, frozen=True, kw_only=True):
    queue_name: Annotated[str, Key("The queue.", aliases=("queue",))]
    user: Annotated[str, Key("Who.", M, E, A)] = ""
    pin: Annotated[int, Key("The PIN.", A, E, M, secret=True)] = 0
    token: Annotated[str, Key("The token.", A)] = ""
    size: Annotated[Target, Key("How many.")] = 5
    fast: Annotated[bool, Key("Hurry.")] = False
    mode: Annotated[Literal["Sum", "Max"], Key("How.")] = "Sum"
    wait: Annotated[Duration, Key("How long.")] = Duration(1)
    ports: Annotated[tuple[int, ...], Key("Where.")] = ()
    tags: Annotated[Pairs, Key("More.")] = Pairs(())


async def bound(metadata, parameters=None, env=None):
    spec = trigger_spec("example", {"queueName": "q"} | metadata, auth=bool(parameters))
    return await bind(Example, spec, FakeCredentials(parameters, env))


def told(problems):
    return [str(problem).removeprefix("spec.triggers[0].") for problem in problems]


@pytest.mark.parametrize(
    ("metadata", "user", "pin"),
    [
        pytest.param({"user": "m", "userFromEnv": "U", "pin": 1}, "m", 3, id="each has its order"),
        pytest.param({"user": " ", "userFromEnv": "U"}, "e", 3, id="blank is absent"),
        pytest.param({"userFromEnv": "UNSET"}, "a", 3, id="an unset variable is absent"),
    ],
)
async def test_the_first_place_with_a_value_wins(metadata, user, pin):
    settings = (await bound(metadata, {"user": "a", "pin": "3"}, {"U": "e"})).settings
    assert (settings.user, settings.pin) == (user, pin)


async def test_a_later_place_is_not_even_asked():
    result = await bound({"user": "m", "userFromEnv": "U"}, env={"U": AuthError("no Secret")})
    assert result.errors == ()


@pytest.mark.parametrize(
    ("key", "text", "want"),
    [
        ("size", " 0.5 ", 0.5),
        ("fast", "t", True),
        ("mode", "max", "Max"),
        ("wait", "1m30s", 90),
        ("wait", "250", 0.25),
        ("ports", "1, 2,", (1, 2)),
        ("tags", "a=1, b=x=y", (("a", "1"), ("b", "x=y"))),
    ],
)
async def test_text_is_read_as_its_type(key, text, want):
    assert getattr((await bound({key: text})).settings, key) == want


async def test_every_fault_is_told_at_once_with_its_fix_and_no_secret():
    metadata = {"queueName": "", "size": "0", "mode": "\x1b[2J", "pin": "s3", "userFromEnv": "U"}
    result = await bound(metadata, env={"U": AuthError("Secret a/b is missing")})
    assert told(result.errors) == [
        "metadata.userFromEnv: Secret a/b is missing",
        "metadata.pin: pin is not valid; use a whole number",
        'metadata.size: got "0"; use a number above 0',
        'metadata.mode: got " [2J"; use one of Sum, Max',
        "metadata.queueName: is required. The queue",
    ]


@pytest.mark.parametrize(
    ("key", "fix"),
    [
        ("queuename", "did you mean queueName?"),
        ("sise", "did you mean size?"),
        ("token", "give it as the parameter token of a TriggerAuthentication"),
        ("sizeFromEnv", "give it as size in metadata"),
        ("zzz", "remove it"),
    ],
)
async def test_an_unknown_key_warns_and_suggests(key, fix):
    result = await bound({key: "1", "metricName": "old", "queue": "alias"})
    assert result.errors == ()
    assert told(result.warnings) == [f"metadata.{key}: example does not read this key; {fix}"]


def test_settings_never_show_their_values():
    settings = bind_offline(Example, trigger_spec("example", {"queue": "q", "pin": 77})).settings
    assert (settings.pin, repr(settings)) == (77, "Example(…)")


@pytest.mark.parametrize(
    ("key", "fix"),
    [("queueLength", "did you mean listLength?"), ("colour", "remove it")],
)
def test_another_types_word_for_a_key_leads_to_this_types(key, fix):
    spec = trigger_spec("redis", {"address": "a:1", "listName": "q", key: 1})
    assert told(check_trigger(spec)[1]) == [f"metadata.{key}: redis does not read this key; {fix}"]


async def test_many_unknown_keys_get_few_warnings():
    warnings = told((await bound({f"key{n}": "1" for n in range(150)})).warnings)
    assert warnings[10:] == ["metadata: has 140 more keys that example does not read"]


@pytest.mark.parametrize(
    ("metadata", "parameters", "want"),
    [
        ({"address": "Queue.test:1"}, {"password"}, {"queue.test"}),
        ({"address": "queue.test:1"}, {"address"}, {"queue.test"}),
        ({"host": "idle.test", "port": 1}, {"address"}, set()),
        ({"passwordFromEnv": "PW"}, {"address"}, set()),
        ({"addressFromEnv": "ADDRESS"}, {"password"}, None),
    ],
)
def test_the_hosts_that_a_scaled_job_names_are_known_offline(metadata, parameters, want):
    spec = trigger_spec("redis", {"listName": "q"} | metadata, auth=True)
    assert named_hosts(spec, parameters) == want
