import pytest

from jobtide.auth.credentials import AuthError
from jobtide.auth.environment import container_environment, expand
from tests.support.waiting import aeventually


def literal(name, value):
    return {"name": name, "value": value}


def ref(name, source, key, kind="secretKeyRef", **more):
    return {"name": name, "valueFrom": {kind: {"name": source, "key": key, **more}}}


def everything_in(source, kind="secretRef", prefix="", **more):
    return {"prefix": prefix, kind: {"name": source, **more}}


POD_NAME = {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
CPU = {"name": "A", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}
CONFIG = everything_in("config", "configMapRef")


@pytest.fixture(autouse=True)
def objects(world):
    world.cluster.put_secret("secret", {"A": "from-secret", "RAW": "$(B)"})
    world.cluster.put_config_map("config", {"A": "from-config", "HOST": "redis"})


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("$(A)-$(A)", "1-1"),
        ("$(UNKNOWN)", "$(UNKNOWN)"),
        ("$$(A)", "$(A)"),
        ("$$$(A)", "$1"),
        ("$A ${A} $ $( $()", "$A ${A} $ $( $()"),
        ("$(B)", "$(A)"),
    ],
)
def test_references_expand_once(text, want):
    assert expand(text, {"A": "1", "B": "$(A)"}) == want


ROWS = {
    "a literal": ([literal("A", "1")], [], "1"),
    "a Secret's key": ([ref("A", "secret", "A")], [], "from-secret"),
    "a ConfigMap's key": ([ref("A", "config", "HOST", "configMapKeyRef")], [], "redis"),
    "the last envFrom wins": ([], [everything_in("secret"), CONFIG], "from-config"),
    "env outranks envFrom": ([literal("A", "1")], [CONFIG], "1"),
    "an empty variable outranks envFrom": ([{"name": "A"}], [CONFIG], ""),
    "a prefix": (
        [literal("A", "$(Q_HOST)$(HOST)")],
        [everything_in("config", "configMapRef", "Q_")],
        "redis$(HOST)",
    ),
    "only earlier variables expand": (
        [literal("B", "1"), literal("A", "$(B)$(C)"), literal("B", "2"), literal("C", "3")],
        [],
        "1$(C)",
    ),
    "a variable extends itself": ([literal("A", "$(A)!")], [CONFIG], "from-config!"),
    "a Secret's text is not expanded": ([literal("B", "1"), ref("A", "secret", "RAW")], [], "$(B)"),
    "an optional Secret": ([ref("A", "gone", "A", optional=True)], [CONFIG], "from-config"),
    "an optional key": ([ref("A", "secret", "gone", optional=True)], [], ""),
    "an optional envFrom": ([], [everything_in("gone", optional=True)], ""),
    "a fieldRef is skipped": ([POD_NAME], [], ""),
    "a resourceFieldRef is skipped": ([CPU], [], ""),
}


@pytest.mark.parametrize(("env", "env_from", "want"), ROWS.values(), ids=ROWS)
async def test_a_trigger_and_the_worker_see_the_same_variable(world, env, env_from, want):
    container = {"env": env, "envFrom": env_from}
    assert await world.worker(**container).env("A") == want
    assert (await container_environment(world.cluster, "default", container)).get("A", "") == want


@pytest.mark.parametrize(
    ("container", "message"),
    [
        ({"env": [ref("A", "gone", "k")]}, "Secret default/gone does not exist"),
        ({"env": [ref("A", "secret", "k")]}, "Secret default/secret has no key 'k'"),
        ({"envFrom": [everything_in("gone", "configMapRef")]}, "ConfigMap default/gone does not"),
        ({"env": [ref("A", "../../x/secrets/y", "k")]}, "not a valid Secret name"),
        ({"env": [literal("A", 5)]}, r"env\[0\].value"),
        ({"env": [literal("A", "xx")] + [literal("A", "$(A)$(A)")] * 60}, "more than 1 MiB"),
    ],
)
async def test_what_is_missing_or_wrong_is_named(world, container, message):
    with pytest.raises(AuthError, match=message):
        await world.worker(**container).env("A")
    with pytest.raises(AuthError, match=message):
        await container_environment(world.cluster, "default", container)


async def test_a_variable_with_too_many_references_is_refused_before_any_read(world):
    text = "".join(f"$(V{n})" for n in range(200))
    with pytest.raises(AuthError, match="more than 100 variables"):
        await world.worker(env=[literal("A", text)], envFrom=[CONFIG]).env("A")
    assert world.cluster.gets == []


async def test_a_secret_that_only_the_worker_uses_is_not_read(world):
    env = [ref("OTHER", "gone", "k"), ref("A", "secret", "A")]
    assert await world.worker(env=env, envFrom=[everything_in("gone")]).env("A") == "from-secret"
    assert [key.name for key in world.cluster.gets] == ["secret"]


async def test_a_missing_env_from_source_blocks_nothing_until_it_arrives_and_wins(world):
    credentials = world.worker(envFrom=[CONFIG, everything_in("late")])
    assert await credentials.env("A") == "from-config"
    world.cluster.put_secret("late", {"A": "late\n"})
    await aeventually(lambda: world.changes, 1)
    assert await credentials.env("A") == "late"


async def test_the_worker_is_the_named_container_but_an_objects_env_reads_the_first(world):
    containers = [{"name": name, "env": [literal("A", name)]} for name in ("first", "second")]
    env = [
        {"parameter": "unnamed", "name": "A"},
        {"parameter": "named", "name": "A", "containerName": "second"},
        {"parameter": "wrong", "name": "A", "containerName": "third"},
    ]
    credentials = world.credentials({"env": env}, containers=containers, env_container="second")
    assert await credentials.env("A") == "second"
    assert await credentials.parameter("unnamed") == "first"
    assert await credentials.parameter("named") == "second"
    with pytest.raises(AuthError, match="no container named 'third'"):
        await credentials.parameter("wrong")


async def test_a_whole_environment_takes_the_fields_given_and_is_not_trimmed(world):
    container = {"env": [POD_NAME, literal("B", " $(A) ")]}
    values = await container_environment(world.cluster, "x", container, {"metadata.name": "job-1"})
    assert values == {"A": "job-1", "B": " job-1 "}


async def test_secret_parts_and_passwords_are_listed_for_redaction_but_hosts_are_not(world):
    env = [ref("P", "secret", "A"), literal("URL", "r://:$(P)@$(HOST)"), literal("PASSWORD", "pw")]
    credentials = world.worker(env=env, envFrom=[CONFIG])
    for name in ("URL", "HOST", "PASSWORD"):
        await credentials.env(name)
    assert credentials.secrets() == {"from-secret", "pw"}
