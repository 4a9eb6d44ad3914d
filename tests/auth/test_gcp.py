"""Against a stand-in for Google's token endpoint and Secret Manager."""

import base64
import json

import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from jobtide.auth import gcp
from jobtide.auth.credentials import AuthError
from tests.support.web import serving

POD_IDENTITY = {"podIdentity": {"provider": "gcp"}}
SECRETS = {
    "/v1/projects/tenant/secrets/redis/versions/latest:access": "newest",
    "/v1/projects/tenant/secrets/redis/versions/1:access": "oldest",
    "/v1/projects/operator/secrets/redis/versions/latest:access": "operators",
}


@pytest.fixture
async def google(rsa_key, authority, world, monkeypatch, tmp_path):
    def answer(seen):
        if seen.path == "/token":
            assertion, options = seen.form["assertion"], {"verify_aud": False}
            claims = jwt.decode(assertion, rsa_key.public_key(), ["RS256"], options)
            return {"access_token": f"{claims['iss']}:{claims['scope']}", "expires_in": 3599}
        if not seen.headers["Authorization"].endswith("/auth/cloud-platform"):
            return web.Response(status=403)
        if seen.path not in SECRETS:
            return web.Response(status=404)
        return {"payload": {"data": base64.b64encode(SECRETS[seen.path].encode()).decode()}}

    def key(name, **changes):
        pem = rsa_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        fields = {"type": "service_account", "client_email": name, "project_id": name}
        return json.dumps(
            fields | {"private_key": pem, "token_uri": f"{server.url}/token"} | changes
        )

    world.policy |= {"caDirs": [str(tmp_path)], "timeoutSeconds": 60}
    async with serving(answer, tls=authority.server_context()) as server:
        server.key = key
        (tmp_path / "ca.crt").write_text(authority.ca)
        (tmp_path / "own.json").write_text(key("operator"))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "own.json"))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority.ca_file))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(gcp, "_SECRET_MANAGER", server.url)
        yield server


def token_of(credentials):
    return credentials.gcp_token("read", host="storage.test")


@pytest.mark.parametrize("first", range(4))
async def test_a_token_comes_from_the_first_source_given(world, google, tmp_path, first):
    world.grant(identities=["gcp"], files=[f"{tmp_path}/*"], hosts=["storage.test"])
    (tmp_path / "granted.json").write_text(google.key("file"))
    world.cluster.put_secret("key", {"json": google.key("parameter")})
    ref = {"parameter": "GoogleApplicationCredentials", "name": "key", "key": "json"}
    spec = [*POD_IDENTITY.items(), ("secretTargetRef", [ref])][first:]
    metadata = [("credentialsFromEnv", "KEY"), ("credentialsFromEnvFile", "FILE")][first // 3 :]
    env = [
        {"name": "KEY", "value": google.key("env")},
        {"name": "FILE", "value": f"{tmp_path}/granted.json"},
    ]
    credentials = world.credentials(dict(spec), metadata=dict(metadata), containers=[{"env": env}])
    want = ["operator", "parameter", "env", "file"][first] + ":read"
    assert [await token_of(credentials) for _ in range(2)] == [want, want]
    assert len(google.seen) == 1
    assert want in credentials.secrets()
    assert await credentials.gcp_project() == ["operator", "parameter", "env", "file"][first]


async def test_the_operators_identity_and_files_need_a_grant(world, google, tmp_path):
    file = world.credentials(
        metadata={"credentialsFromEnvFile": "FILE"},
        containers=[{"env": [{"name": "FILE", "value": f"{tmp_path}/own.json"}]}],
    )
    for credentials, message in [
        (world.credentials(POD_IDENTITY), r"identities: \['gcp'\]"),
        (file, r"files: \['.*own.json'\]"),
        (world.credentials(), "no Google credentials"),
    ]:
        with pytest.raises(AuthError, match=message):
            await token_of(credentials)
    assert google.seen == []


@pytest.mark.parametrize(
    ("changes", "denied", "message"),
    [
        ({"type": "external_account"}, [], "not a service account's JSON key"),
        ({"private_key": "hunter2"}, [], "not an RSA key in PEM$"),
        ({}, ["127.0.0.1"], "the address is denied"),
    ],
)
async def test_a_tenants_key_is_checked(world, google, changes, denied, message):
    world.policy["deniedNetworks"] = denied
    key = google.key("tenant", **changes)
    with pytest.raises(AuthError, match=message):
        await token_of(world.with_parameters({"GoogleApplicationCredentials": key}))
    assert google.seen == []


async def test_secret_manager_is_read_in_the_project_of_whoever_signs_in(world, google):
    world.grant(identities=["gcp"])
    key = {"credentials": {"clientSecret": world.secret_value("key", google.key("tenant"))}}

    def ask(login, namespace="default", **secret):
        store = {"secrets": [{"parameter": "password", "id": "redis"} | secret]} | login
        credentials = world.credentials({"gcpSecretManager": store}, namespace=namespace)
        return credentials.parameter("password")

    assert await ask(key) == "newest"
    assert await ask(key, version="1") == "oldest"
    assert await ask(POD_IDENTITY) == "operators"
    with pytest.raises(AuthError, match="projects/tenant/secrets/gone/versions/latest does not"):
        await ask(key, id="gone")
    with pytest.raises(AuthError, match="grants"):
        await ask(POD_IDENTITY, "other")
