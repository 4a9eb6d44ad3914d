import asyncio
import gc
import json
import sys

import pytest

from jobtide.api.cluster import ClusterError, ObjectKey
from jobtide.auth.credentials import AuthError
from jobtide.runtime.redaction import redact
from tests.support.waiting import aeventually

PASSWORD = {"secretTargetRef": [{"parameter": "password", "name": "redis", "key": "pw"}]}
CONFIG = {"configMapTargetRef": [{"parameter": "password", "name": "redis", "key": "pw"}]}
ENV = {"env": [{"parameter": "password", "name": "PW"}]}
TOKEN = {"boundServiceAccountToken": [{"parameter": "password", "serviceAccountName": "reader"}]}


@pytest.fixture(autouse=True)
def objects(world):
    world.cluster.put_secret("redis", {"pw": " hunter2\n", "other": "unused"})
    world.cluster.put_secret("redis", {"pw": "operators"}, "jobtide")
    world.cluster.put_config_map("redis", {"pw": "config"})


async def test_nothing_is_read_until_it_is_asked_for(world):
    credentials = world.credentials(PASSWORD)
    assert not world.cluster.gets
    assert not world.cluster.subscribers
    assert await credentials.parameter("username") == ""
    assert [key.kind for key in world.cluster.gets] == ["TriggerAuthentication"]


async def test_a_trigger_with_no_authentication_object_has_no_parameters_or_limits(world):
    credentials = world.credentials()
    await credentials.allow_host("anywhere.test")
    assert await credentials.parameter("password") == ""
    assert await credentials.pod_identity() is None


@pytest.mark.parametrize(
    ("spec", "shared", "want"),
    [
        (ENV, False, "env"),
        (ENV | CONFIG, False, "config"),
        (ENV | CONFIG | PASSWORD, False, "hunter2"),
        (PASSWORD | TOKEN, False, "token-default-reader-1"),
        (ENV, True, "env"),
        (PASSWORD, True, "operators"),
        (TOKEN, True, "token-jobtide-reader-1"),
    ],
)
async def test_later_sources_win_and_the_cluster_kind_reads_its_own_namespace(
    world, spec, shared, want
):
    containers = [{"name": "worker", "env": [{"name": "PW", "value": "env"}]}]
    credentials = world.credentials(spec, shared=shared, containers=containers)
    assert [await credentials.parameter("password") for _ in range(2)] == [want, want]
    assert credentials.secrets() == {want}


async def test_a_bound_token_is_replaced_before_it_expires(world, monkeypatch):
    monkeypatch.setattr("jobtide.auth.tokens._LONGEST_USE_S", 1.5)
    credentials = world.credentials(TOKEN)
    first = await credentials.parameter("password")
    await aeventually(lambda: world.changes)
    assert await credentials.parameter("password") != first


async def test_oauth2_fills_the_parameters_that_triggers_read(world):
    oauth2 = {
        "clientId": "id",
        "clientSecret": world.secret_value("oauth", "s3cret"),
        "tokenUrl": "https://login.test/token",
        "scopes": ["a", "b"],
        "tokenUrlParams": {"z": "1", "audience": "x&y"},
    }
    credentials = world.credentials({"oauth2": oauth2})
    want = {
        "clientID": "id",
        "clientSecret": "s3cret",
        "oauthTokenURI": "https://login.test/token",
        "scopes": "a,b",
        "endpointParams": "audience=x%26y&z=1",
    }
    assert {name: await credentials.parameter(name) for name in want} == want


async def test_a_jobtide_object_falls_back_to_kedas_group_until_its_own_arrives(world):
    world.cluster.put_authentication("auth", PASSWORD, group="keda.sh")
    credentials = world.credentials(auth="auth")
    assert await credentials.parameter("password") == "hunter2"
    world.cluster.put_authentication("auth", CONFIG)
    await aeventually(lambda: world.changes, 1)
    assert await credentials.parameter("password") == "config"


async def test_a_keda_object_looks_only_in_its_own_group(world):
    world.cluster.put_authentication("auth", PASSWORD)
    with pytest.raises(AuthError, match=r"Authentication default/auth does not exist in keda\.sh$"):
        await world.credentials(auth="auth", group="keda.sh").parameter("password")


async def test_an_invalid_object_names_the_field(world):
    credentials = world.credentials({"secretTargetRef": [{"parameter": "p", "name": "n"}]})
    with pytest.raises(AuthError, match=r"default/auth: .*`key`.*spec.secretTargetRef\[0\]"):
        await credentials.parameter("p")


async def test_each_missing_piece_is_named_and_takes_effect_when_it_arrives(world):
    cluster, credentials = world.cluster, world.credentials(auth="auth", namespace="new")
    steps = [
        ("new/auth does not exist", lambda: cluster.put_authentication("auth", PASSWORD, "new")),
        ("Secret new/redis does not exist", lambda: cluster.put_secret("redis", {}, "new")),
        ("new/redis has no key 'pw'", lambda: cluster.put_secret("redis", {"pw": "x"}, "new")),
    ]
    for count, (message, supply) in enumerate(steps, 1):
        with pytest.raises(AuthError, match=message):
            await credentials.parameter("password")
        supply()
        await aeventually(lambda: world.changes, count)
    assert await credentials.parameter("password") == "x"


async def test_only_a_change_of_the_key_in_use_is_told(world):
    credentials = world.credentials(PASSWORD)
    await credentials.parameter("password")
    world.cluster.put_secret("redis", {"pw": " hunter2\n", "other": "edited"})
    assert (await credentials.parameter("password"), world.changes) == ("hunter2", 0)
    world.cluster.put_secret("redis", {"pw": "rotated"})
    assert (await credentials.parameter("password"), world.changes) == ("rotated", 1)
    world.cluster.put(ObjectKey("Secret", "default", "redis"), None)
    await aeventually(lambda: world.changes, 2)


async def test_a_change_during_a_read_is_not_lost(world):
    get = world.cluster.get

    async def overtaken(key):
        old = await get(key)
        if key.kind == "Secret":
            world.cluster.get = get
            world.cluster.put_secret("redis", {"pw": "newer"})
        return old

    world.cluster.get = overtaken
    assert await world.credentials(PASSWORD).parameter("password") == "newer"


async def test_an_outage_keeps_the_last_value_and_a_missed_change_is_caught_up(world):
    world.policy["refreshSeconds"] = 0.05
    credentials, get = world.credentials(PASSWORD), world.cluster.get
    await credentials.parameter("password")

    async def down(key):
        raise ClusterError("the API server is down")

    world.cluster.get = down
    world.cluster.put_secret("redis", {"pw": "rotated"})
    assert await credentials.parameter("password") == "hunter2"
    with pytest.raises(AuthError, match="the API server is down"):
        await world.credentials(auth="unseen").parameter("password")
    world.cluster.get = get
    await aeventually(lambda: credentials.parameter("password"), "rotated")


async def test_triggers_share_one_read_which_outlives_a_cancelled_or_closed_asker(world):
    first, *others = [world.credentials(PASSWORD) for _ in range(50)]
    cancelled = asyncio.create_task(first.parameter("password"))
    rest = asyncio.gather(*(each.parameter("password") for each in others))
    await asyncio.sleep(0)
    cancelled.cancel()
    await first.aclose()
    assert set(await rest) == {"hunter2"}
    assert len(world.cluster.gets) == 2


async def test_no_value_is_kept_that_no_trigger_uses(world):
    def held():
        gc.collect()
        holders = [each for each in gc.get_objects() if type(each).__name__ == "_Entry"]
        return [getattr(each._outcome, "value", None) for each in holders]

    credentials = world.credentials(PASSWORD)
    await credentials.parameter("password")
    assert [value for value in held() if isinstance(value, str | dict)] == [" hunter2\n"]
    await credentials.aclose()
    assert not any(held())
    assert not world.cluster.subscribers
    assert not credentials.secrets()
    with pytest.raises(AuthError, match="closed"):
        await credentials.parameter("password")


async def test_a_missing_extra_names_its_install_command(world, monkeypatch):
    monkeypatch.delitem(sys.modules, "jobtide.auth.aws", raising=False)
    monkeypatch.setitem(sys.modules, "aiobotocore.config", None)
    with pytest.raises(AuthError, match=r"pip install 'jobtide\[aws\]'"):
        await world.credentials().aws_keys("us-east-1", host="sqs.test")


@pytest.fixture
def root(world, tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    for file in (root / "good.json", tmp_path / "outside.json"):
        file.write_text(json.dumps({"username": "file"}))
    (root / "bad.json").write_text('{"username": hunter2}')
    (root / "link.json").symlink_to(tmp_path / "outside.json")
    world.policy |= {"filePathRoot": str(root), "refreshSeconds": 0.05}
    return root


async def test_a_file_replaces_all_other_parameters_and_is_read_again(world, root):
    credentials = world.credentials(PASSWORD | {"filePath": "good.json"}, shared=True)
    assert await credentials.parameter("username") == "file"
    assert await credentials.parameter("password") == ""
    (root / "next").write_text(json.dumps({"username": "edited"}))
    (root / "next").replace(root / "good.json")
    await aeventually(lambda: world.changes, 1)
    assert await credentials.parameter("username") == "edited"


@pytest.mark.parametrize(
    ("path", "shared", "message"),
    [
        ("good.json", False, "only a ClusterTriggerAuthentication"),
        ("../outside.json", True, "stay in it"),
        ("{root}/good.json", True, "must be relative"),
        ("link.json", True, "stay in it"),
        ("gone.json", True, "has no file"),
        ("bad.json", True, "'bad.json' is not a JSON object of strings$"),
    ],
)
async def test_a_file_must_be_a_string_map_under_the_root(world, root, path, shared, message):
    credentials = world.credentials({"filePath": path.format(root=root)}, shared=shared)
    with pytest.raises(AuthError, match=message):
        await credentials.parameter("username")


async def test_files_are_off_without_a_root(world):
    with pytest.raises(AuthError, match="allow it with --filepath-auth-root-path"):
        await world.credentials({"filePath": "a.json"}, shared=True).parameter("username")


async def test_a_binary_value_is_not_trimmed_and_can_be_redacted(world):
    keytab = b"\x05\x02\0\xff\0\0\0\n"
    world.cluster.put_secret("redis", {"pw": keytab.decode(errors="surrogateescape")})
    credentials = world.credentials(PASSWORD)
    value = await credentials.parameter("password")
    assert value.encode(errors="surrogateescape") == keytab
    assert redact(f"got {value}", credentials.secrets()) == "got ***"
