"""Where the cloud SDKs connect for the operator's own identity. Every server is on loopback."""

import asyncio
import json
import os

import pytest
from aiohttp import web
from botocore.exceptions import BotoCoreError
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from google.auth.compute_engine import _metadata

from jobtide.auth import aws
from jobtide.auth.credentials import AuthError, AwsKeys
from tests.support.process import free_port
from tests.support.web import serving

ROLE = "arn:aws:iam::123456789012:role/scaler"
NODE_KEYS = {
    "AccessKeyId": "node",
    "SecretAccessKey": "key",
    "Token": "token",
    "Expiration": "2999-01-01T00:00:00Z",
}


@pytest.fixture(autouse=True)
def operator(world, monkeypatch):
    """An operator with no keys in its environment and no AWS session yet, that grants all."""
    world.policy["timeoutSeconds"] = 60
    world.grant(identities=["aws", "gcp"], roles=["*"])
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    aws._session.cache_clear()
    yield
    aws._session.cache_clear()


@pytest.fixture
async def proxied(monkeypatch):
    """The method and target of each request to a proxy, which refuses them all."""
    seen = []

    async def refuse(reader, writer):
        seen.append(tuple((await reader.readuntil(b"\r\n\r\n")).decode().split()[:2]))
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1") as server:
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield seen


@pytest.fixture
def web_identity(monkeypatch, tmp_path):
    (tmp_path / "token").write_text("projected")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", f"{ROLE}-own")


def aws_keys(world, region="eu-west-1", **identity):
    credentials = world.credentials({"podIdentity": {"provider": "aws"} | identity})
    return credentials.aws_keys(region, host="sqs.test")


def google_token(world):
    return world.credentials({"podIdentity": {"provider": "gcp"}}).gcp_token("s", host="a.test")


@pytest.fixture
def unsent(monkeypatch):
    """The URLs that the SDK would ask with no endpoint set. Each is stopped before it is sent."""
    urls = []

    def stop(request, **_):
        urls.append(request.url)
        raise BotoCoreError

    monkeypatch.setenv("AWS_REGION", "eusc-de-east-1")
    aws._session().register("before-send", stop)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    return urls


async def test_the_operator_signs_in_at_its_aws_region_whatever_a_tenant_asked_before(
    world, web_identity, unsent
):
    keys = {name: world.secret_value(name, "a") for name in ("accessKey", "accessSecretKey")}
    secrets = [{"parameter": "password", "name": "any"}]
    store = {"region": "cn-north-1", "credentials": keys, "secrets": secrets}
    with pytest.raises(AuthError):
        await world.credentials({"awsSecretManager": store}, auth="store").parameter("password")
    with pytest.raises(AuthError):
        await aws_keys(world)
    assert list(dict.fromkeys(unsent)) == [
        "https://secretsmanager.cn-north-1.amazonaws.com.cn/",
        "https://sts.eusc-de-east-1.amazonaws.eu/",
    ]


@pytest.mark.parametrize("identity", [{}, {"roleArn": ROLE}], ids=["its own role", "another"])
@pytest.mark.parametrize("exempt", [False, True])
async def test_sts_is_asked_by_the_proxy_variables(
    world, web_identity, proxied, monkeypatch, identity, exempt
):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://{address}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1" * exempt)
    with pytest.raises(AuthError, match="ConnectionError"):
        await aws_keys(world, **identity)
    assert set(proxied) == (set() if exempt else {("CONNECT", address)})


async def test_the_nodes_aws_keys_never_pass_a_proxy(world, proxied, monkeypatch):
    def answer(seen):
        return NODE_KEYS if seen.path.endswith("/a-role") else web.Response(text="a-role")

    async with serving(answer) as metadata:
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url)
        monkeypatch.setenv("AWS_METADATA_SERVICE_TIMEOUT", "60")
        monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
        assert await aws_keys(world) == AwsKeys("node", "key", "token")
    assert proxied == []


async def test_the_keys_of_eks_pod_identity_never_pass_a_proxy(world, proxied, monkeypatch):
    async with serving(lambda seen: NODE_KEYS) as agent:
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{agent.url}/v1/credentials")
        assert await aws_keys(world) == AwsKeys("node", "key", "token")
    assert proxied == []


async def test_the_nodes_google_token_never_passes_a_proxy(world, proxied, monkeypatch):
    def answer(seen):
        document = {"email": "a@b.gserviceaccount.com", "scopes": [], "expires_in": 3599}
        reply = web.json_response(document | {"access_token": "the-nodes"})
        if seen.path.endswith("/project-id"):
            reply = web.Response(text="a-project")
        reply.headers["Metadata-Flavor"] = "Google"
        return reply

    async with serving(answer) as metadata:
        address = metadata.url.removeprefix("http://")
        monkeypatch.setenv("GCE_METADATA_IP", address)
        monkeypatch.setattr(_metadata, "_GCE_METADATA_HOST", address)
        monkeypatch.setattr(_metadata, "_NO_GCE_CHECK", False)
        assert await google_token(world) == "the-nodes"
    assert proxied == []


async def test_googles_token_endpoint_is_asked_by_the_proxy_variables(
    world, proxied, rsa_key, monkeypatch, tmp_path
):
    address = f"127.0.0.1:{free_port()}"
    pem = rsa_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    key = {"type": "service_account", "client_email": "a", "project_id": "a", "private_key": pem}
    (tmp_path / "own.json").write_text(json.dumps(key | {"token_uri": f"https://{address}/token"}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "own.json"))
    with pytest.raises(AuthError, match="got no Google token"):
        await google_token(world)
    assert set(proxied) == {("CONNECT", address)}
