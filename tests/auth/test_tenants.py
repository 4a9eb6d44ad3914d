import asyncio

import pytest

from jobtide.auth.credentials import AuthError
from jobtide.auth.environment import container_of
from jobtide.auth.tenant import host_matches
from tests.support.waiting import aeventually

PASSWORD = {"secretTargetRef": [{"parameter": "password", "name": "redis", "key": "pw"}]}
LIMITS = {"allowedNamespaces": ["team-*"], "allowedHosts": ["*.redis.test"]}


@pytest.fixture(autouse=True)
def objects(world):
    world.cluster.put_secret("redis", {"pw": "tenants"})
    world.cluster.put_secret("redis", {"pw": "operators"}, "jobtide")


def annotate(world, spec, options):
    annotations = {"jobtide.sh/options": options}
    world.cluster.put_authentication("auth", spec, "", "keda.sh", annotations=annotations)


@pytest.mark.parametrize(
    ("host", "pattern", "want"),
    [
        ("a.example.com", "*.example.com", True),
        ("A.Example.com.", "*.EXAMPLE.com", True),
        ("example.com", "*.example.com", False),
        ("a.example.com.other.test", "*.example.com", False),
        *((f"other.test{c}.example.com", "*.example.com", False) for c in "/#?@:\\, \n。"),
        ("10.0.3.4", "10.0.*", True),
        ("10.0.other.test", "10.0.*", False),
        ("[0:0::1]", "::1", True),
        ("", "*.example.com", False),
        ("anything", "*", True),
    ],
)
def test_a_host_fits_a_pattern_only_as_a_whole(host, pattern, want):
    assert host_matches(host, [pattern]) is want


@pytest.mark.parametrize("where", ["spec", "annotation"])
async def test_a_shared_object_is_limited_to_its_namespaces_and_hosts(world, where):
    if where == "spec":
        world.cluster.put_authentication("auth", PASSWORD | LIMITS, "")
    else:
        annotate(world, PASSWORD | {"allowedNamespaces": ["*"]}, str(LIMITS))
    outsider = world.credentials(auth="auth", shared=True)
    with pytest.raises(AuthError, match="namespace default; add that to its allowedNamespaces"):
        await outsider.parameter("password")
    assert all(key.kind != "Secret" for key in world.cluster.gets)

    insider = world.credentials(auth="auth", shared=True, namespace="team-a")
    assert await insider.parameter("password") == "operators"
    await insider.allow_host("main.redis.test")
    for ask in (
        insider.allow_host("other.test"),
        insider.aws_keys("us-east-1", host="other.test"),
        insider.azure_token("scope", host="other.test"),
        insider.gcp_token("scope", host="other.test"),
    ):
        with pytest.raises(AuthError, match=r"'other\.test'; add that to its allowedHosts"):
            await ask


async def test_a_limit_takes_effect_on_triggers_that_are_already_running(world):
    credentials = world.credentials(PASSWORD, shared=True)
    await credentials.parameter("password")
    world.cluster.put_authentication("auth", PASSWORD | {"allowedNamespaces": []}, "")
    await aeventually(lambda: world.changes, 1)
    with pytest.raises(AuthError, match="allowedNamespaces"):
        await credentials.parameter("password")


@pytest.mark.parametrize("options", ["allowedHost: [a]", "allowedHosts: a", "{", "[a]"])
async def test_a_limit_that_cannot_be_read_refuses_everyone(world, options):
    annotate(world, PASSWORD, options)
    with pytest.raises(AuthError, match=r"annotation jobtide\.sh/options is not valid"):
        await world.credentials(auth="auth", shared=True).parameter("password")


async def test_restricted_access_refuses_a_tenants_secret_and_never_swaps_it(world):
    world.policy["restrictSecretAccess"] = True
    world.cluster.put_config_map("config", {"HOST": "redis"})
    worker = world.worker(
        envFrom=[{"configMapRef": {"name": "config"}}, {"secretRef": {"name": "redis"}}]
    )
    assert await worker.env("HOST") == "redis"
    for ask in (world.credentials(PASSWORD).parameter("password"), worker.env("pw")):
        with pytest.raises(AuthError, match="default/redis may not be read: restrictSecretAccess"):
            await ask
    assert all(key.kind != "Secret" for key in world.cluster.gets)
    assert await world.credentials(PASSWORD, shared=True).parameter("password") == "operators"


OWN = {"identities": ["aws"], "hosts": ["sqs.test"]}
POD_IDENTITY = {"podIdentity": {"provider": "aws"}}


@pytest.mark.parametrize(
    ("grants", "shared", "allowed"),
    [
        pytest.param([], False, False, id="nothing is granted by default"),
        pytest.param([], True, False, id="nor to the cluster kind"),
        pytest.param([OWN], False, True, id="a grant to the namespace"),
        pytest.param([OWN | {"namespaces": ["other"]}], False, False, id="another namespace"),
        pytest.param([OWN | {"hosts": ["other.test"]}], False, False, id="another host"),
        pytest.param([OWN | {"identities": ["gcp"]}], False, False, id="another cloud"),
        pytest.param([{"roles": ["*"]}], False, False, id="roles are not the identity"),
        pytest.param(
            [OWN | {"hosts": ["other.test"]}, OWN | {"identities": ["gcp"]}],
            False,
            False,
            id="two grants do not mix",
        ),
        pytest.param(
            [OWN | {"clusterAuthentications": ["auth"]}], True, True, id="a shared object"
        ),
        pytest.param(
            [OWN | {"clusterAuthentications": ["*"]}], False, False, id="a tenant's namesake"
        ),
    ],
)
async def test_the_operators_identity_goes_only_where_one_grant_says(
    world, grants, shared, allowed
):
    for grant in grants:
        world.grant(**grant)
    ask = world.credentials(POD_IDENTITY, shared=shared).aws_keys("us-east-1", host="sqs.test")
    if allowed:
        assert (await ask).access_key_id == "testing"
    else:
        with pytest.raises(
            AuthError, match=r"--policy .*identities: \['aws'\], hosts: \['sqs.test"
        ):
            await ask


async def test_one_tenants_cached_keys_are_not_anothers(world):
    world.grant(**OWN)
    await world.credentials(POD_IDENTITY).aws_keys("us-east-1", host="sqs.test")
    with pytest.raises(AuthError, match=r"namespaces: \[other\]"):
        await world.credentials(POD_IDENTITY, namespace="other").aws_keys("", host="sqs.test")


async def test_a_scaled_job_cannot_borrow_an_objects_grant_through_its_own_metadata(world):
    world.grant(**OWN, clusterAuthentications=["auth"])
    credentials = world.credentials(PASSWORD, shared=True, metadata={"identityOwner": "operator"})
    with pytest.raises(AuthError, match=r"namespaces: \[default\]"):
        await credentials.aws_keys("us-east-1", host="sqs.test")


async def test_lists_that_each_look_up_would_search_are_limited(world):
    credentials = world.credentials({"secretTargetRef": PASSWORD["secretTargetRef"] * 101})
    with pytest.raises(AuthError, match="has a list of 101; the limit is 100"):
        await credentials.parameter("password")
    with pytest.raises(AuthError, match="envFrom has over 100 entries"):
        await world.worker(envFrom=[{"secretRef": {"name": "redis"}}] * 101).env("pw")


async def test_many_variables_share_one_reading_of_the_template_and_let_others_run(world):
    worker = world.worker(env=[{"name": f"V{n}", "value": str(n)} for n in range(50)])
    container_of.cache_clear()
    for n in range(50):
        asyncio.get_running_loop().call_soon((others_turn := asyncio.Event()).set)
        assert await worker.env(f"V{n}") == str(n)
        assert others_turn.is_set()
    assert container_of.cache_info().misses == 1
