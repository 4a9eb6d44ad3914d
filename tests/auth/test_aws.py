"""Against moto, an imitation of STS and Secrets Manager, behind a check of signatures."""

import json
import uuid

import boto3
import pytest
from aiohttp import web

from jobtide.api.cluster import ObjectKey
from jobtide.auth.credentials import AuthError, AwsKeys
from tests.support.aws import AwsFront
from tests.support.servers import Moto
from tests.support.waiting import aeventually
from tests.support.web import serving
from tests.triggers.web import serving as handling

REGION = "eu-west-1"
ROLE = "arn:aws:iam::123456789012:role/scaler"
KEYS = {"awsAccessKeyID": "id", "awsSecretAccessKey": "key"}


@pytest.fixture(scope="module")
def moto(tmp_path_factory):
    with Moto(tmp_path_factory.mktemp("moto")) as server:
        yield server.url


@pytest.fixture(autouse=True)
async def endpoint(moto, world, monkeypatch):
    world.policy["timeoutSeconds"] = 60
    front = AwsFront(moto, REGION, {"testing": ("testing", ""), "id": ("key", "")})
    async with handling(front.answer) as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        yield


@pytest.fixture
def manager(moto):
    return boto3.client("secretsmanager", REGION, endpoint_url=moto)


def keys_of(credentials, region=REGION):
    return credentials.aws_keys(region, host="sqs.test")


def who_is(moto, keys):
    names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    values = (keys.access_key_id, keys.secret_access_key, keys.session_token)
    client = boto3.client("sts", REGION, endpoint_url=moto, **dict(zip(names, values, strict=True)))
    return client.get_caller_identity()["Arn"]


@pytest.mark.parametrize(
    ("parameters", "metadata", "want"),
    [
        (KEYS | {"awsSessionToken": "t"}, {"awsAccessKeyID": "m"}, AwsKeys("id", "key", "t")),
        ({"awsAccessKeyId": "id", "awsSecretAccessKey": "key"}, {}, AwsKeys("id", "key")),
        ({}, {"awsAccessKeyID": "m", "awsSecretAccessKeyFromEnv": "KEY"}, AwsKeys("m", "env-key")),
        (
            {},
            {"awsAccessKeyIDFromEnv": "ID", "awsSecretAccessKeyFromEnv": "KEY"},
            AwsKeys("env-id", "env-key"),
        ),
        (KEYS, {"identityOwner": "operator"}, AwsKeys("testing", "testing")),
    ],
)
async def test_keys_come_from_the_first_source_given(world, parameters, metadata, want):
    world.grant(identities=["aws"])
    env = [{"name": "ID", "value": "env-id"}, {"name": "KEY", "value": "env-key"}]
    credentials = world.with_parameters(parameters, metadata=metadata, containers=[{"env": env}])
    assert await keys_of(credentials) == want
    assert want.secret_access_key in credentials.secrets()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({}, "no AWS credentials"), ({"awsAccessKeyID": "id"}, "needs awsSecretAccessKey")],
)
async def test_missing_keys_never_fall_back_to_the_operators(world, parameters, message):
    world.grant(identities=["aws"])
    with pytest.raises(AuthError, match=message):
        await keys_of(world.with_parameters(parameters))


@pytest.mark.parametrize(
    "spec",
    [
        {"podIdentity": {"provider": "aws", "roleArn": ROLE}},
        {"podIdentity": {"provider": "aws", "identityOwner": "workload"}},
        {"podIdentity": {"provider": "aws-eks"}},
        {"secretTargetRef": [{"parameter": "awsRoleArn", "name": "role", "key": "arn"}]},
    ],
)
async def test_a_role_is_assumed_once_and_only_with_a_grant(world, moto, spec):
    world.grant(roles=["arn:aws:iam::123456789012:role/scal*"])
    world.grant(identities=["aws"], namespaces=["other"])
    for namespace in ("default", "other"):
        world.cluster.put_secret("role", {"arn": ROLE}, namespace)
        account = {"metadata": {"annotations": {"eks.amazonaws.com/role-arn": ROLE}}}
        world.cluster.put(ObjectKey("ServiceAccount", namespace, "worker"), account)
    credentials = world.credentials(spec, account="worker")
    keys = await keys_of(credentials)
    assert who_is(moto, keys).endswith("assumed-role/scaler/jobtide")
    assert await keys_of(credentials) == keys
    with pytest.raises(AuthError, match=rf"roles: \['{ROLE}'\]"):
        await keys_of(world.credentials(spec, account="worker", namespace="other"))


@pytest.mark.parametrize(
    ("identity", "region", "message"),
    [
        ({"roleArn": ROLE, "identityOwner": "workload"}, REGION, "keep one"),
        ({"identityOwner": "workload"}, REGION, "ServiceAccount default/default does not exist"),
        ({"roleArn": ROLE}, "s3", "'s3' is not an AWS region"),
        ({"roleArn": "x"}, REGION, "not in the form that AWS takes"),
        ({"roleArn": f"{ROLE}-own"}, REGION, r"identities: \['aws'\]"),
    ],
)
async def test_a_bad_pod_identity_is_named(world, monkeypatch, identity, region, message):
    monkeypatch.setenv("AWS_ROLE_ARN", f"{ROLE}-own")
    world.grant(roles=["*"])
    with pytest.raises(AuthError, match=message):
        await keys_of(world.credentials({"podIdentity": {"provider": "aws"} | identity}), region)


async def test_web_identity_is_tried_first_and_a_refusal_shows_only_its_code(
    world, monkeypatch, tmp_path
):
    error = "<Error><Code>AccessDenied</Code><Message>private</Message></Error>"
    refusal = f"<ErrorResponse>{error}</ErrorResponse>"
    (tmp_path / "token").write_text("projected")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    world.grant(roles=[ROLE])
    spec = {"podIdentity": {"provider": "aws", "roleArn": ROLE, "externalID": "ours"}}
    async with serving(lambda seen: web.Response(status=403, text=refusal)) as sts:
        monkeypatch.setenv("AWS_ENDPOINT_URL", sts.url)
        with pytest.raises(AuthError, match=f"^assuming {ROLE}: AccessDenied$"):
            await keys_of(world.credentials(spec))
    first, second = sts.seen[:2]
    assert first.form["WebIdentityToken"] == "projected"
    assert "Authorization" not in first.headers
    assert (second.form["Action"], second.form["ExternalId"]) == ("AssumeRole", "ours")


def store(world, login=None, **secret):
    credentials = {
        "accessKey": world.secret_value("id", "id"),
        "accessSecretKey": world.secret_value("key", "key"),
    }
    settings = {"region": REGION, "secrets": [{"parameter": "password", **secret}]}
    return {"awsSecretManager": settings | (login or {"credentials": credentials})}


async def test_a_stored_secret_is_read_by_key_or_stage_and_its_rotation_is_told(world, manager):
    world.policy["refreshSeconds"] = 0.2
    name = uuid.uuid4().hex
    manager.create_secret(Name=name, SecretString=json.dumps({"pw": "first"}))
    credentials = world.credentials(store(world, name=name, secretKey="pw"))
    assert await credentials.parameter("password") == "first"
    manager.put_secret_value(SecretId=name, SecretString=json.dumps({"pw": "second"}))
    await aeventually(lambda: world.changes, 1)
    assert await credentials.parameter("password") == "second"
    old = world.credentials(store(world, name=name, versionStage="AWSPREVIOUS"), auth="old")
    assert await old.parameter("password") == '{"pw": "first"}'


async def test_a_missing_secret_or_key_is_named(world, manager):
    name = uuid.uuid4().hex
    manager.create_secret(Name=name, SecretString="hunter2")
    with pytest.raises(AuthError, match=r"secret 'absent': ResourceNotFoundException$"):
        await world.credentials(store(world, name="absent")).parameter("password")
    with pytest.raises(AuthError, match=r"is not JSON with the key 'pw'$"):
        await world.credentials(store(world, name=name, secretKey="pw")).parameter("password")


async def test_a_wrong_key_is_refused_by_the_store(world):
    spec = store(world, name="any")
    world.secret_value("key", "not-the-key")
    with pytest.raises(AuthError, match=r"secret 'any': InvalidSignatureException$"):
        await world.credentials(spec).parameter("password")


async def test_the_stores_grant_names_the_host_in_its_partition(world):
    login = {"podIdentity": {"provider": "aws"}, "region": "eusc-de-east-1"}
    with pytest.raises(AuthError, match=r"\['secretsmanager\.eusc-de-east-1\.amazonaws\.eu'\]"):
        await world.credentials(store(world, login, name="any")).parameter("password")


async def test_the_store_takes_pod_identity_only_with_a_grant(world, manager):
    world.grant(roles=[ROLE], hosts=["secretsmanager.eu-west-1.amazonaws.com"])
    name = uuid.uuid4().hex
    manager.create_secret(Name=name, SecretString="hunter2")
    spec = store(world, {"podIdentity": {"provider": "aws", "roleArn": ROLE}}, name=name)
    assert await world.credentials(spec).parameter("password") == "hunter2"
    with pytest.raises(AuthError, match="grants"):
        await world.credentials(spec, namespace="other").parameter("password")
